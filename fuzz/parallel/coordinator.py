"""Hands the parts of a search to jobs, and tells of them as of one search."""

import math
import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace

from thawline.fuzz.cases.case import Cases
from thawline.fuzz.config.limits import Limits
from thawline.fuzz.config.plan import SaverPlan
from thawline.fuzz.coverage.saver import SaverCoverage
from thawline.fuzz.errors import InternalError, UsageError
from thawline.fuzz.events import (
    INTERRUPTED,
    Advanced,
    Emit,
    Finished,
    Found,
    Inferred,
    Notice,
    Replayed,
    SearchStarted,
    verdict_of,
)
from thawline.fuzz.parallel.job import Batch, Message, UsageFault
from thawline.fuzz.parallel.local import JobHost
from thawline.fuzz.parallel.totals import Totals
from thawline.fuzz.signals import handling_stop_signals

_POLL_SECONDS = 0.1
_WIND_DOWN_SECONDS = 3.5
_DESERTED_SECONDS_MAX = 60
_LOSSES_IN_A_ROW_MAX = 3


@dataclass
class _Part:
    """One share of the search, and what has become of its latest batch."""

    limits: Limits
    cases: Cases
    losses: int = 0
    slot: str = ""
    runs: int = 0
    end: Finished | None = None
    is_last_batch: bool = False


def search_together(host: JobHost, whole: Batch, emit: Emit) -> Finished:
    with closing(host):
        return _Coordinator(host, whole, emit).run()


class _Coordinator:
    """Keeps every slot busy, replaces lost batches, and stops all when the search is over."""

    def __init__(self, host: JobHost, whole: Batch, emit: Emit) -> None:
        self._host = host
        self._whole = whole
        self._limits = whole.limits
        self._emit = emit
        self._totals = Totals(
            SaverCoverage(whole.plan) if isinstance(whole.plan, SaverPlan) else None
        )
        self._waiting = deque(_split(whole, len(host.slots())))
        self._running: dict[int, _Part] = {}
        self._batches = 0
        self._runs = 0
        self._fingerprints: set[int] = set()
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
                    for number, message in self._host.receive(_POLL_SECONDS):
                        if number in self._running:
                            self._hear(number, message)
            except InternalError as error:
                self._doubt = str(error)
        return self._conclude()

    def _go_on(self) -> bool:
        now = time.monotonic()
        # Without a limit from the user, each job ends by itself once it has reached the floor.
        is_late = self._seconds_left() <= 0 and not self._limits.is_default
        must_stop = self._interrupted or self._has_enough() or is_late
        if self._stopped_at is None and must_stop:
            self._stopped_at = now
            self._host.stop()
        if self._stopped_at is not None:
            return bool(self._running) and now < self._stopped_at + _WIND_DOWN_SECONDS
        if self._waiting:
            busy = {part.slot for part in self._running.values()}
            for slot in self._host.slots():
                if self._waiting and slot not in busy:
                    self._start(slot, self._waiting.popleft())
        if self._running:
            self._busy_at = now
        elif now > self._busy_at + _DESERTED_SECONDS_MAX:
            raise InternalError("no worker of the cluster is left")
        return bool(self._running or self._waiting)

    def _start(self, slot: str, part: _Part) -> None:
        left, findings = max(self._seconds_left(), 0), self._totals.findings.values()
        # A count of runs is handed out whole, so that it gives the same search every time.
        seconds = left if part.limits.runs is not None else min(left, self._host.batch_seconds_max)
        rough = [(found.path, found.case) for found in findings if not found.case.shrunk]
        limits = replace(part.limits, seconds=None if seconds == math.inf else seconds)
        cases = part.cases
        if not limits.cases_last:
            muted = frozenset(found.signature for found in findings if found.case.shrunk)
            limits, cases = replace(limits, muted=muted), (*rough, *cases)
        self._batches += 1
        self._running[self._batches] = _Part(
            part.limits, part.cases, part.losses, slot, is_last_batch=seconds == left
        )
        self._host.start(slot, self._batches, replace(self._whole, limits=limits, cases=cases))

    def _hear(self, number: int, message: Message) -> None:
        part = self._running[number]
        match message:
            case SearchStarted() if self._began is None:
                self._began = time.monotonic()
                self._emit(replace(message, seconds=self._limits.seconds, runs=self._limits.runs))
            case Advanced():
                self._count(part, message.runs)
                self._fingerprints.update(message.fingerprints)
                if message.shrinking:
                    self._note_failure()
                counts = self._runs, len(self._fingerprints), self._seconds()
                first_runs = 0 if self._runs else message.first_runs
                findings = len(self._totals.findings)
                self._emit(
                    Advanced(
                        *counts, findings, message.shrinking, (), first_runs, message.race_marks
                    )
                )
            case Found():
                self._found(message)
            case Replayed() if self._totals.add_replay(message):
                self._emit(message)
            case Inferred() if repr(message) not in self._notices:
                self._notices.add(repr(message))
                self._emit(message)
            case Notice() if message.text not in self._notices:
                self._notices.add(message.text)
                self._emit(message)
            case Finished():
                self._finished(part, message)
            case UsageFault():
                raise UsageError(message.why)
            case None:
                self._ended(self._running.pop(number))

    def _found(self, found: Found) -> None:
        if not found.known:
            self._note_failure()
        again = found.signature in self._totals.findings
        found = replace(found, seconds=self._seconds())
        if (again or found.known or not self._has_enough()) and self._totals.add_finding(found):
            self._emit(replace(found, again=again))

    def _finished(self, part: _Part, end: Finished) -> None:
        part.end, self._reported_at = end, self._seconds()
        self._count(part, end.runs)
        self._fingerprints |= end.fingerprints
        self._programs += end.distinct_programs
        self._totals.add_coverage(end)
        self._doubt = self._doubt or (end.doubt if end.is_search else end.reason)

    def _ended(self, part: _Part) -> None:
        if self._stopped_at is not None:
            return
        shard = replace(part.limits.shard, round=part.limits.shard.round + 1)
        if part.end and not part.end.interrupted:
            ran_dry = part.end.reason and part.end.verdict != "inconclusive"
            if not (part.is_last_batch or ran_dry or part.end.doubt):
                self._waiting.append(_Part(replace(part.limits, shard=shard), ()))
        elif part.losses + 1 == _LOSSES_IN_A_ROW_MAX:
            self._doubt = f"one part of the search was lost {_LOSSES_IN_A_ROW_MAX} times in a row"
        else:
            self._emit(Notice(f"{part.slot} died uninvited; its batch is handed out again"))
            limits = part.limits if part.limits.cases_last else replace(part.limits, shard=shard)
            self._waiting.append(_Part(limits, part.cases, part.losses + 1))

    def _count(self, part: _Part, runs: int) -> None:
        self._runs += max(runs - part.runs, 0)
        part.runs = runs

    def _note_failure(self) -> None:
        if self._first_failure is None:
            self._first_failure = self._seconds()

    def _has_enough(self) -> bool:
        return self._totals.new_findings >= (self._limits.findings or math.inf)

    def _seconds(self) -> float:
        return 0.0 if self._began is None else time.monotonic() - self._began

    def _seconds_left(self) -> float:
        return math.inf if self._limits.seconds is None else self._limits.seconds - self._seconds()

    def _interrupt(self, *_: object) -> None:
        self._interrupted = True

    def _conclude(self) -> Finished:
        totals = self._totals
        own_doubt = self._doubt
        if any(part.runs and part.end is None for part in self._running.values()):
            own_doubt = self._doubt or "a job did not report in time"
        if self._interrupted:
            own_doubt = INTERRUPTED
        if totals.levels:
            totals.levels.has_enough = self._has_enough()
        doubt = own_doubt or (totals.levels or totals.coverage).why_no_pass()
        verdict = verdict_of(totals.findings.values(), doubt)
        return Finished(
            verdict,
            (doubt or "") if verdict == "inconclusive" else "interrupted" * self._interrupted,
            self._limits.seed,
            self._runs,
            len(self._fingerprints),
            self._seconds() if self._doubt or self._running else self._reported_at,
            self._first_failure,
            findings=tuple(found for _, found in sorted(totals.findings.items())),
            replays=tuple(totals.replays.values()),
            coverage=None if totals.levels else totals.coverage,
            levels=totals.levels,
            unknowns=totals.unknowns,
            distinct_programs=self._programs,
            interrupted=self._interrupted,
            shard=self._limits.shard.label,
            doubt=own_doubt,
        )


def _split(whole: Batch, ways: int) -> Iterator[_Part]:
    runs = whole.limits.runs
    for way, shard in enumerate(whole.limits.shard.split(ways)):
        # A saver's runs are those of each level, and its jobs share out the levels.
        own = (
            runs
            if runs is None or isinstance(whole.plan, SaverPlan)
            else len(range(way, runs, ways))
        )
        yield _Part(replace(whole.limits, shard=shard, runs=own), whole.cases)
