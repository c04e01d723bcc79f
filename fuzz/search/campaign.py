"""One search: the opening, then seeded batches of the state machine and of the sweep in turn."""

import contextlib
import itertools
import math
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from hypothesis import strategies as st

from thawline.fuzz.cases.case import Case
from thawline.fuzz.cases.recording import record_case
from thawline.fuzz.cases.store import path_for
from thawline.fuzz.driver.engine import Played
from thawline.fuzz.driver.lab import Lab, Stopped
from thawline.fuzz.errors import EngineError, Inconclusive, SandboxLost, UsageError
from thawline.fuzz.guarded.registry import assumption
from thawline.fuzz.search.acquaintance import AppFails
from thawline.fuzz.search.budget import Budget
from thawline.fuzz.search.coverage import Coverage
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
from thawline.fuzz.search.exhaustive import Bounds, Enumeration
from thawline.fuzz.search.explorer import Explorer, Verdict
from thawline.fuzz.search.floor import EXHAUSTIVE, FIRST_RUNS, Floor
from thawline.fuzz.search.goals import Goal
from thawline.fuzz.search.machine import run_batch
from thawline.fuzz.search.opening import Opening
from thawline.fuzz.search.plan import Plan
from thawline.fuzz.search.polish import Polisher, size
from thawline.fuzz.search.replay import replay_case
from thawline.fuzz.search.share import Territory
from thawline.fuzz.search.sweep import Sweep
from thawline.fuzz.targets.target import GENERATED
from thawline.models.anomalies import ANOMALIES, Signature
from thawline.models.graph.program_json import to_json
from thawline.models.moves import DURABILITIES, Schedule, Setup
from thawline.models.values import Json
from thawline.strategies.moves import setups
from thawline.strategies.programs import programs

_EXAMPLES_PER_BATCH = 40
# The sweep finds most at first, and ever less as it goes outward, so batches grow.
_RUNS_PER_BATCH = 12
_BATCH_GROWTH = 2
_RUNS_OF_FIRST_SWEEP = 16
_RUNS_PER_SWEEP = 80
# It is slow to combine several faults, which Hypothesis does freely. With one, it earns more runs.
_RUNS_PER_SWEEP_OF_OVERLAP = 240
_IDLE_BATCHES_MAX = 4
# Hypothesis does the coarse shrinking. Past this much work, polishing is quicker. A step that the
# cache answers costs about a fortieth of a run.
_SHRINK_RUNS_MAX = 25
_STEPS_PER_RUN = 40
# A drawn program gets a few runs only, and a batch is long, since it starts with the smallest.
_STEPS_PER_PROGRAM = 3
_RUNS_PER_PROGRAM_BATCH = 400
_PROGRAMS_PER_BATCH = 150
_GRACE_SECONDS = 2.0
_LATE_SECONDS = 15.0
# Stale cases must leave time for the search.
_REPLAY_SHARE_MAX = 0.5


class _BatchOver(KeyboardInterrupt):
    """Gets out of Hypothesis, which has no budget but a count of examples."""


def fuzz(lab: Lab, plan: Plan, budget: Budget, emit: Emit) -> Finished:
    def search(emit: Emit) -> Finished:
        with plan.engine(lab) as engine:
            engine.thread_ids.seed(budget.share.seed(budget.seed))
            return Campaign(Explorer(lab, engine, plan), budget, emit).run()

    return lab.without_secrets(search, emit)


class Campaign:
    def __init__(self, explorer: Explorer, budget: Budget, emit: Emit) -> None:
        self._explorer = explorer
        self._budget = budget
        self._emit = emit
        self._coverage = Coverage(plan=explorer.plan.identity)
        self._unreported: dict[Signature, Verdict] = {}
        """The smallest run seen of each finding that is still to be shrunk."""
        self._muted = set(budget.muted)
        self._seed = budget.share.seed(budget.seed)
        self._territory = Territory(budget.share, budget.swept, self._muted)
        self._cases = list(budget.cases)
        self._replays: list[Replayed] = []
        self._found: list[Found] = []
        self._shrinking: Signature | None = None
        self._search_runs = 0
        self._shrink_runs = 0.0
        self._first_failure: float | None = None
        self._flaky = ""
        self._exhausted = False
        self._began = time.monotonic()
        self._is_generated = explorer.plan.target.app == GENERATED
        self._modes: list[bool] = []
        self._setups: list[Setup] = []
        self._conversations: Sequence[Json] = (None,)
        self._first_runs = 0
        self._floor = Floor(explorer.plan, self._coverage)
        faults = list(filter((budget.bounds or Bounds()).allow, explorer.plan.faults))
        self._opening = Opening(explorer, self._floor, self._coverage, budget.share, faults)
        self._has_floor = budget.runs != 0
        self._ends_at = self._began + (math.inf if budget.seconds is None else budget.seconds)
        self._runs_max = math.inf if budget.runs is None else budget.runs
        self._share_ends_at = 0.0
        explorer.on_run = self._on_run

    def run(self) -> Finished:
        lab, budget = self._explorer.lab, self._budget
        self._emit(SearchStarted(self._explorer.plan, budget.seed, budget.seconds, budget.runs))
        lab.deadline = math.inf if budget.is_default else self._ends_at
        reason = ""
        try:
            self._prepare()
            if not budget.cases_last:
                self._replay_cases(until=_REPLAY_SHARE_MAX * (self._ends_at - self._began))
                self._polish_the_rest()
                self._search_runs = 0
            self._open()
            if not budget.bounds:
                self._set_deadline()
                self._polish_the_rest()
            reason = "" if self._has_enough() or not self._has_floor else self._search()
            self._open()
            self._replay_cases()
            self._polish_the_rest()
        except Stopped:
            reason = "interrupted" if lab.interrupted else ""
            self._wind_down()
        except Inconclusive as doubt:
            self._flaky = str(doubt)
        except EngineError as error:
            self._flaky = "thawline itself failed, which says nothing of the target"
            for line in str(error).splitlines():
                self._emit(Notice(line))
        finally:
            lab.deadline = math.inf
        return self._conclude(reason)

    def _prepare(self) -> None:
        """Run a user's graph undisturbed, and learn from that what the floor is."""
        explorer, floor, first_runs = self._explorer, self._floor, self._explorer.first_runs
        if self._has_floor:
            floor.want(FIRST_RUNS, "it ended during the undisturbed runs that come first")
            survey = None
            if first_runs:
                first_runs.on_run = self._on_first_run
                survey = first_runs.survey(explorer.plan.skip)
                first_runs.on_run, self._conversations = lambda: None, survey.conversations
            floor.lay(explorer.engine.ready.traits, self._budget.bounds)
            if first_runs and survey:
                floor.add_tools(survey.tools)
                all_known = list(map(first_runs.known, survey.conversations))
                floor.add_failed_answers(all_known)
                floor.add_loops(all_known)
            self._coverage.tested.add(FIRST_RUNS)
        self._modes = self._choose_modes()
        self._setups = [
            Setup(durability, use_async)
            for use_async in self._modes
            for durability in DURABILITIES
            if durability in self._budget.durabilities
        ]
        if self._has_floor and self._budget.sweeps and not self._is_generated:
            self._opening.begin(self._in_each_conversation(self._setups[:1]))

    def _in_each_conversation(self, setups: list[Setup]) -> list[Setup]:
        return [replace(s, conversation=one) for s in setups for one in self._conversations]

    def _on_first_run(self) -> None:
        self._first_runs += 1
        self._emit(Advanced(0, 0, self._seconds(), 0, None, first_runs=self._first_runs))

    def _open(self) -> None:
        """Run what the opening has due. A search may show it more to race."""
        while not self._has_enough() and self._search_runs < self._runs_max:
            if not self._opening.step():
                return
            if self._budget.findings or time.monotonic() < self._ends_at:
                self._polish_the_rest()

    def _set_deadline(self) -> None:
        """Findings of an opening that took all of the default time are shrunk all the same."""
        lab = self._explorer.lab
        if lab.deadline > self._ends_at:
            lab.deadline = max(self._ends_at, time.monotonic() + _LATE_SECONDS)
            self._polish_the_rest()
            lab.deadline = self._ends_at

    def _wind_down(self) -> None:
        lab = self._explorer.lab
        was_interrupted = lab.interrupted
        is_patient = self._budget.is_default and not was_interrupted
        with lab.grace(math.inf if is_patient else _GRACE_SECONDS):
            self._report_the_rest()
            with contextlib.suppress(Stopped):
                if is_patient:
                    self._shrinking = None
                    self._open()
                self._replay_cases(until=0 if was_interrupted or is_patient else math.inf)
            self._report_the_rest()

    def _choose_modes(self) -> list[bool]:
        ready = self._explorer.engine.ready
        modes = [mode for mode, works in ((False, ready.sync), (True, ready.async_)) if works]
        if "cancel" not in self._explorer.plan.faults:
            return modes
        if not ready.async_ and self._explorer.plan.faults == ("cancel",):
            raise UsageError("the fault `cancel` needs async calls, and this target has none")
        return modes[-1:]

    def _replay_cases(self, until: float = math.inf) -> None:
        while self._cases and not self._has_enough() and self._seconds() < until:
            self._replay(*self._cases[0])
            del self._cases[0]

    def _replay(self, path: Path, case: Case) -> None:
        signature = case.finding.signature if case.finding else None
        if signature in self._muted:
            return
        try:
            one = replay_case(self._explorer, path, case)
        except AppFails as failure:  # The case's conversation may not be one of this search's.
            if not self._has_floor:
                raise
            one = Replayed(path, case, "diverged", str(failure))
        one = replace(one, known=signature in self._budget.known)
        self._replays.append(one)
        self._emit(one)
        if one.now is None or not (one.now.finding or one.now.note):
            return
        verdict = self._explorer.visit(one.now.schedule)  # This queues its findings for shrinking.
        if signature and signature in verdict.signatures and case.shrunk and one.match == "exactly":
            self._unreported[signature] = verdict
            is_in_corpus = path.is_relative_to(self._budget.corpus) and not one.known
            self._report(signature, shrunk=True, path=path if is_in_corpus else None)

    def _enumerate(self, bounds: Bounds) -> str:
        setups = [setup for setup in self._setups if setup.use_async == self._modes[0]]
        enumeration = Enumeration(self._explorer, self._in_each_conversation(setups), bounds)
        for _ in enumeration:
            self._explorer.forget_if_large()
            if any(not found.known for found in self._found):  # The verdict is settled.
                self._set_deadline()
            self._polish_the_rest()
            if self._has_enough() or self._search_runs >= self._runs_max:
                return ""
        self._coverage.tested.add(EXHAUSTIVE)
        self._exhausted, runs = True, self._search_runs
        return (
            f"exhausted {enumeration.bounds} in {runs} schedule{'s' * (runs != 1)};"
            f" {enumeration.skipped} points were skipped as equivalent"
        )

    def _search(self) -> str:
        if self._budget.bounds:
            return self._enumerate(self._budget.bounds)
        drawn: st.SearchStrategy[Setup] = setups(
            self._budget.durabilities,
            self._modes,
            programs().map(to_json) if self._is_generated else None,
            self._conversations,
            self._pauses(),
        )
        # The sweep needs the graph to stand still, so it cannot serve a drawn program.
        sweeps = self._budget.sweeps and not self._is_generated
        setups_swept = self._in_each_conversation(self._setups) * sweeps
        sweep = Sweep(self._explorer, setups_swept, self._seed, self._territory)
        self._sweep(sweep, _RUNS_OF_FIRST_SWEEP)
        if self._has_enough():
            return ""
        idle_batches, only_overlap = 0, self._explorer.plan.faults == ("overlap",)
        for batch in itertools.count():
            runs_before = self._search_runs
            if self._explorer.forget_if_large():
                sweep.put_off_reruns()
            share = min(_RUNS_PER_BATCH + _BATCH_GROWTH * batch, _RUNS_PER_SWEEP)
            self._allow(_RUNS_PER_PROGRAM_BATCH if self._is_generated else share)
            # The same seed again, with the finding muted, goes on from where it failed.
            while self._run_batch(drawn, hash((self._seed, batch))):
                self._polish_the_rest()
                if self._has_enough():
                    return ""
            self._polish_the_rest()
            self._sweep(sweep, _RUNS_PER_SWEEP_OF_OVERLAP if only_overlap else _RUNS_PER_SWEEP)
            if self._has_enough() or self._search_runs >= self._runs_max:
                return ""
            idle_batches = idle_batches + 1 if self._search_runs == runs_before else 0
            if idle_batches == _IDLE_BATCHES_MAX:
                return "the search finds no new schedule any more"
        raise AssertionError

    def _pauses(self) -> range:
        """The calls before which time may pass. A built-in app reads no clock."""
        if self._explorer.first_runs is None:
            return range(0)
        first = self._in_each_conversation(self._setups)[0]
        return range(2, self._explorer.serial_calls(first) + 2)

    def _sweep(self, sweep: Sweep, runs: int) -> None:
        self._open()
        self._allow(runs)
        while not (self._has_enough() or self._share_is_spent()) and sweep.step():
            self._polish_the_rest()
            self._open()

    def _allow(self, runs: int) -> None:
        self._share_ends_at = min(self._search_runs + runs, self._runs_max)

    def _share_is_spent(self) -> bool:
        return self._search_runs >= self._share_ends_at

    def _polish_the_rest(self) -> None:
        """Findings that turned up while another was being shrunk."""
        while self._unreported and not self._has_enough():
            self._shrink_and_report(min(self._unreported, key=lambda s: ANOMALIES.index(s.anomaly)))

    def _run_batch(self, drawn: st.SearchStrategy[Setup], seed: int) -> bool:
        self._shrink_runs = 0
        with contextlib.suppress(_BatchOver):
            if self._is_generated:
                limits = _PROGRAMS_PER_BATCH, _STEPS_PER_PROGRAM
                run_batch(self._explorer, drawn, self._visit, seed, *limits)
            else:
                run_batch(self._explorer, drawn, self._visit, seed, _EXAMPLES_PER_BATCH)
        if self._shrinking is None:
            return False
        self._shrink_and_report(self._shrinking)
        return True

    def _visit(self, schedule: Schedule) -> tuple[Verdict, Signature | None]:
        if self._shrinking:
            self._shrink_runs += 1 / _STEPS_PER_RUN
            # Hypothesis loses the moves whenever it changes the program. Polishing keeps them.
            if self._is_generated or self._shrink_runs >= _SHRINK_RUNS_MAX:
                raise _BatchOver
        elif self._share_is_spent() and not self._explorer.is_cached(schedule):
            raise _BatchOver
        verdict = self._explorer.visit(schedule)
        fresh = [signature for signature in verdict.signatures if signature not in self._muted]
        if self._shrinking is None and fresh:
            self._shrinking = fresh[0]
        return verdict, self._shrinking if self._shrinking in fresh else None

    def _on_run(self, played: Played, verdict: Verdict) -> None:
        self._coverage.add(played)
        if played.checked_invariants:
            names = self._explorer.engine.ready.traits.invariants
            self._coverage.tested.update(Goal("invariant", name) for name in names)
        if self._has_floor and not self._is_generated:
            self._opening.note(played, verdict.schedule.setup)
        if self._shrinking:
            self._shrink_runs += 1
        else:
            self._search_runs += 1
        for signature in verdict.signatures:
            if self._first_failure is None:
                self._first_failure = self._seconds()
            best = self._unreported.get(signature)
            if signature not in self._muted and (best is None or size(verdict) < size(best)):
                self._unreported[signature] = verdict
        explorer = self._explorer
        self._emit(
            Advanced(
                explorer.runs,
                len(explorer.fingerprints),
                self._seconds(),
                len(self._found),
                self._shrinking,
                (played.fingerprint,),
            )
        )

    def _shrink_and_report(self, signature: Signature) -> None:
        self._shrinking = signature
        polisher = Polisher(self._explorer, signature, self._unreported[signature], self._setups)
        try:
            polisher.polish()
        finally:
            self._unreported[signature] = polisher.best
        self._report(signature, shrunk=True)
        self._shrinking = None

    def _report(self, signature: Signature, shrunk: bool, path: Path | None = None) -> None:
        """Only what fails again on real workers is a finding."""
        explorer, schedule = self._explorer, self._unreported[signature].schedule
        played, findings = explorer.run(schedule)
        del self._unreported[signature]
        self._muted.add(signature)
        again = [finding for finding in findings if finding.signature == signature]
        if not again:
            self._flaky = f"a run showed {signature.anomaly} once, and not when it was repeated"
            self._emit(Notice(self._flaky))
            return
        case = record_case(explorer.plan, schedule.setup, played, again[0])
        # Its file, and its signature in a baseline, are those of the case as it is written.
        case = explorer.lab.secrets.withhold(replace(case, shrunk=shrunk, seed=self._budget.seed))
        known = case.finding is not None and case.finding.signature in self._budget.known
        path = path or path_for(self._budget.corpus, case)
        self._found.append(Found(case, path, known, self._seconds()))
        self._emit(self._found[-1])

    def _report_the_rest(self) -> None:
        try:
            while self._unreported and not self._has_enough():
                self._report(next(iter(self._unreported)), shrunk=False)
        except Stopped:
            names = ", ".join(sorted({signature.anomaly for signature in self._unreported}))
            self._flaky = f"time ran out before {names} could be confirmed"
            self._emit(Notice(self._flaky))

    def _has_enough(self) -> bool:
        limit = self._budget.findings
        return limit is not None and sum(not found.known for found in self._found) >= limit

    def _seconds(self) -> float:
        return time.monotonic() - self._began

    def _conclude(self, reason: str) -> Finished:
        explorer = self._explorer
        if lost := explorer.engine.lost_workers:
            self._emit(Notice(f"{lost} run(s) lost a worker uninvited, and were repeated"))
        with contextlib.suppress(SandboxLost):  # The search has then ended in doubt already.
            if self._has_floor and explorer.engine.pool.stopped_connections():
                self._floor.add_stopped_connections()
        for name in self._floor.unused_skips() if self._has_floor else ():
            self._emit(Notice(f"--skip {name} names nothing that this search was to test"))
        if self._coverage.effects and (assumed := assumption(explorer.plan.target.guard)):
            self._emit(Notice(assumed))
        if printed := explorer.lab.take_output().strip():
            line = printed.splitlines()[0]
            self._emit(Notice(f"the target printed: {line[:200]}{'…' * (len(line) > 200)}"))
        for cause in explorer.lab.take_recoveries():
            self._emit(Notice(f"{cause}; it was started afresh, and the run was repeated"))
        if self._cases and not (self._has_enough() or explorer.lab.interrupted):
            self._emit(Notice(f"time ran out before {len(self._cases)} case(s) were replayed"))
        if self._budget.bounds and not (self._exhausted or reason):
            reason = "it stopped before the bounds were exhausted"
        verdict: Conclusion = "pass"
        doubt = self._flaky or self._coverage.why_no_pass()
        if any(not found.known for found in self._found):
            verdict = "fail"
        elif doubt or explorer.lab.interrupted:
            verdict, reason = "inconclusive", doubt or "interrupted before the search ended"
        return Finished(
            verdict,
            reason,
            self._budget.seed,
            explorer.runs,
            len(explorer.fingerprints),
            self._seconds(),
            self._first_failure,
            findings=tuple(self._found),
            replays=tuple(self._replays),
            fingerprints=frozenset(explorer.fingerprints),
            swept=self._territory.swept,
            shard=self._budget.share.label,
            doubt=self._flaky,
            interrupted=explorer.lab.interrupted,
            coverage=self._coverage,
            exhausted=self._exhausted,
            unknowns=dict(explorer.unknowns),
            distinct_programs=len(explorer.programs),
        )
