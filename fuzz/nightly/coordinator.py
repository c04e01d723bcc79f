"""Hands the parts of a search to a crew, and tells of them as of one search."""

import math
import os
import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace

from thawline.fuzz.errors import EngineError, UsageError
from thawline.fuzz.nightly.crew import Crew
from thawline.fuzz.nightly.job import Batch, Message
from thawline.fuzz.nightly.tally import Tally
from thawline.fuzz.search.budget import Budget
from thawline.fuzz.search.events import (
    Advanced,
    Conclusion,
    Emit,
    Finished,
    Found,
    Notice,
    Replayed,
    SearchStarted,
)
from thawline.fuzz.search.plan import Plan
from thawline.fuzz.search.share import SWEPT_MAX
from thawline.fuzz.signals import handling_stop_signals

_POLL_SECONDS = 0.1
_WIND_DOWN_SECONDS = 3.5
_DESERTED_SECONDS_MAX = 60
_LOSSES_IN_A_ROW_MAX = 3


@dataclass
class _Part:
    budget: Budget
    losses: int = 0
    hand: str = ""
    runs: int = 0
    end: Finished | None = None
    is_last_batch: bool = False


def search_together(
    crew: Crew, plan: Plan, budget: Budget, dsn: str | None, emit: Emit
) -> Finished:
    with closing(crew):
        return _Coordinator(crew, Batch(plan, budget, dsn, os.getcwd()), emit).run()


class _Coordinator:
    def __init__(self, crew: Crew, whole: Batch, emit: Emit) -> None:
        self._crew = crew
        self._whole = whole
        self._budget = whole.budget
        self._emit = emit
        self._tally = Tally()
        self._waiting = deque(map(_Part, _split(whole.budget, len(crew.hands()))))
        self._running: dict[int, _Part] = {}
        self._batches = 0
        self._runs = 0
        self._fingerprints: set[bytes] = set()
        self._swept: dict[int, tuple[int, ...]] = {}
        self._programs = 0
        self._notices: set[str] = set()
        self._began: float | None = None
        self._stopped_at: float | None = None
        self._busy_at = time.monotonic()
        self._first_failure: float | None = None
        self._reported_at = 0.0
        self._interrupted = False
        self._doubt = ""

    def run(self) -> Finished:
        with handling_stop_signals(self._interrupt):
            try:
                while self._go_on():
                    for number, message in self._crew.receive(_POLL_SECONDS):
                        if number in self._running:
                            self._hear(number, message)
            except EngineError as error:
                self._doubt = str(error)
        return self._conclude()

    def _go_on(self) -> bool:
        now = time.monotonic()
        # Without a limit from the user, each job ends by itself once it has reached the floor.
        is_late = self._seconds_left() <= 0 and not self._budget.is_default
        must_stop = self._interrupted or self._has_enough() or is_late
        if self._stopped_at is None and must_stop:
            self._stopped_at = now
            self._crew.stop()
        if self._stopped_at is not None:
            return bool(self._running) and now < self._stopped_at + _WIND_DOWN_SECONDS
        if self._waiting:
            busy = {part.hand for part in self._running.values()}
            for hand in self._crew.hands():
                if self._waiting and hand not in busy:
                    self._start(hand, self._waiting.popleft())
        if self._running:
            self._busy_at = now
        elif now > self._busy_at + _DESERTED_SECONDS_MAX:
            raise EngineError("no worker of the cluster is left")
        return bool(self._running or self._waiting)

    def _start(self, hand: str, part: _Part) -> None:
        left, findings = max(self._seconds_left(), 0), self._tally.findings.values()
        # A count of runs is handed out whole, so that it gives the same search every time.
        seconds = left if part.budget.runs is not None else min(left, self._crew.batch_seconds_max)
        rough = [(found.path, found.case) for found in findings if not found.case.shrunk]
        budget = replace(part.budget, seconds=None if seconds == math.inf else seconds)
        if not budget.cases_last:
            budget = replace(
                budget,
                cases=(*rough, *budget.cases),
                swept={**budget.swept, **self._swept},
                muted=frozenset(found.signature for found in findings if found.case.shrunk),
            )
        self._batches += 1
        self._running[self._batches] = _Part(
            part.budget, part.losses, hand, is_last_batch=seconds == left
        )
        self._crew.start(hand, self._batches, replace(self._whole, budget=budget))

    def _hear(self, number: int, message: Message) -> None:
        part = self._running[number]
        match message:
            case SearchStarted() if self._began is None:
                self._began = time.monotonic()
                self._emit(replace(message, seconds=self._budget.seconds, runs=self._budget.runs))
            case Advanced():
                self._count(part, message.runs)
                self._fingerprints.update(message.fingerprints)
                if message.shrinking:
                    self._note_failure()
                counts = self._runs, len(self._fingerprints), self._seconds()
                first_runs = 0 if self._runs else message.first_runs
                findings = len(self._tally.findings)
                self._emit(Advanced(*counts, findings, message.shrinking, first_runs=first_runs))
            case Found():
                self._found(message)
            case Replayed() if self._tally.add_replay(message):
                self._emit(message)
            case Notice() if message.text not in self._notices:
                self._notices.add(message.text)
                self._emit(message)
            case Finished():
                self._finished(part, message)
            case UsageError():
                raise message
            case None:
                self._ended(self._running.pop(number))

    def _found(self, found: Found) -> None:
        self._note_failure()
        again = found.signature in self._tally.findings
        found = replace(found, seconds=self._seconds())
        if (again or found.known or not self._has_enough()) and self._tally.add_finding(found):
            self._emit(replace(found, again=again))

    def _finished(self, part: _Part, end: Finished) -> None:
        part.end, self._reported_at = end, self._seconds()
        self._count(part, end.runs)
        self._fingerprints |= end.fingerprints
        self._programs += end.distinct_programs
        self._tally.add_coverage(end)
        self._doubt = self._doubt or (end.doubt if end.coverage else end.reason)
        if len(self._swept) < SWEPT_MAX:
            self._swept |= end.swept

    def _ended(self, part: _Part) -> None:
        if self._stopped_at is not None:
            return
        share = replace(part.budget.share, round=part.budget.share.round + 1)
        if part.end and not part.end.interrupted:
            ran_dry = part.end.reason and part.end.verdict != "inconclusive"
            if not (part.is_last_batch or ran_dry or part.end.doubt):
                self._waiting.append(_Part(replace(part.budget, share=share, cases=())))
        elif part.losses + 1 == _LOSSES_IN_A_ROW_MAX:
            self._doubt = f"one part of the search was lost {_LOSSES_IN_A_ROW_MAX} times in a row"
        else:
            self._emit(Notice(f"{part.hand} died uninvited; its batch is handed out again"))
            budget = part.budget if part.budget.cases_last else replace(part.budget, share=share)
            self._waiting.append(_Part(budget, part.losses + 1))

    def _count(self, part: _Part, runs: int) -> None:
        self._runs += max(runs - part.runs, 0)
        part.runs = runs

    def _note_failure(self) -> None:
        if self._first_failure is None:
            self._first_failure = self._seconds()

    def _has_enough(self) -> bool:
        return self._tally.new_findings >= (self._budget.findings or math.inf)

    def _seconds(self) -> float:
        return 0.0 if self._began is None else time.monotonic() - self._began

    def _seconds_left(self) -> float:
        return math.inf if self._budget.seconds is None else self._budget.seconds - self._seconds()

    def _interrupt(self, *_: object) -> None:
        self._interrupted = True

    def _conclude(self) -> Finished:
        tally = self._tally
        own_doubt = self._doubt
        if any(part.runs and part.end is None for part in self._running.values()):
            own_doubt = self._doubt or "a job did not report in time"
        if self._interrupted:
            own_doubt = "interrupted before the search ended"
        doubt = own_doubt or tally.coverage.why_no_pass()
        verdict: Conclusion = "fail" if tally.new_findings else "inconclusive" if doubt else "pass"
        return Finished(
            verdict,
            (doubt or "") if verdict == "inconclusive" else "interrupted" * self._interrupted,
            self._budget.seed,
            self._runs,
            len(self._fingerprints),
            self._seconds() if self._doubt or self._running else self._reported_at,
            self._first_failure,
            findings=tuple(found for _, found in sorted(tally.findings.items())),
            replays=tuple(tally.replays.values()),
            coverage=tally.coverage,
            unknowns=tally.unknowns,
            distinct_programs=self._programs,
            swept=self._swept,
            shard=self._budget.share.label,
            doubt=own_doubt,
        )


def _split(budget: Budget, ways: int) -> Iterator[Budget]:
    for way, share in enumerate(budget.share.split(ways)):
        runs = None if budget.runs is None else len(range(way, budget.runs, ways))
        yield replace(budget, share=share, runs=runs)
