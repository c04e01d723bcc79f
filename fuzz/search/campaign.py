"""One search on a graph: old cases, the opening, and then the state machine."""

import itertools
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from thawline.fuzz.cases.case import Cases
from thawline.fuzz.config.guards import assumption
from thawline.fuzz.config.limits import Bounds, Limits
from thawline.fuzz.config.plan import Plan
from thawline.fuzz.config.target import GENERATED, is_users
from thawline.fuzz.coverage.graph import Coverage, Goal, Source
from thawline.fuzz.coverage.races import mark_of
from thawline.fuzz.driver.testbed import Stopped, Testbed
from thawline.fuzz.errors import Inconclusive, InternalError, SandboxLost, UsageError
from thawline.fuzz.events import (
    INTERRUPTED,
    OWN_FAULT,
    Advanced,
    Emit,
    Finished,
    Inferred,
    Notice,
    SearchEvent,
    SearchStarted,
    verdict_of,
)
from thawline.fuzz.search.budget import Budget
from thawline.fuzz.search.cache import RunSummary
from thawline.fuzz.search.evaluator import GraphEvaluator
from thawline.fuzz.search.findings import Findings
from thawline.fuzz.search.floor import EXHAUSTIVE, Floor
from thawline.fuzz.search.goals import add_run
from thawline.fuzz.search.inference import Inference, StartAgain
from thawline.fuzz.search.setups import Setups
from thawline.fuzz.search.shrink.schedule import ScheduleShrinker
from thawline.fuzz.search.sources.batches import Batches
from thawline.fuzz.search.sources.exhaustive import Enumeration
from thawline.fuzz.search.sources.guidance import Guidance
from thawline.fuzz.search.sources.old_cases import OldCases
from thawline.fuzz.search.sources.opening import Opening
from thawline.fuzz.words import counted
from thawline.models.moves import Setup
from thawline.models.races import races_in
from thawline.models.run import Run
from thawline.models.values import Json

_IDLE_BATCHES_MAX = 25
_GRACE_SECONDS = 2.0
_LATE_SECONDS = 15.0


def fuzz(testbed: Testbed, plan: Plan, limits: Limits, emit: Emit, cases: Cases = ()) -> Finished:
    inference, has_started = Inference(plan.target), False

    def on_new_workers(emit: Emit) -> Finished:
        loaded = inference.target
        with testbed.runner(replace(plan, target=loaded)) as runner:
            runner.thread_ids.seed(limits.shard.seed(limits.seed))
            inference.loaded(runner.ready.traits)
            while True:
                evaluator = GraphEvaluator(testbed, runner, replace(plan, target=inference.target))
                try:
                    with _mending(inference):
                        return Campaign(evaluator, limits, emit, cases, inference).run()
                except StartAgain:
                    if (
                        replace(inference.target, inputs=loaded.inputs, answers=loaded.answers)
                        != loaded
                    ):
                        raise
                    runner.first_runs = None

    def search(emit: Emit) -> Finished:
        def tell(event: SearchEvent) -> None:
            nonlocal has_started
            if not (has_started and isinstance(event, SearchStarted)):
                emit(event)
            has_started |= isinstance(event, SearchStarted)

        while True:
            with suppress(StartAgain), _mending(inference):
                return on_new_workers(tell)

    return testbed.without_secrets(search, emit)


@contextmanager
def _mending(inference: Inference) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        if is_users(inference.target.app) and not inference.is_final:
            inference.mend(error)
        raise


class Campaign:
    """Gives each source of schedules its turn, within the limits."""

    def __init__(
        self,
        evaluator: GraphEvaluator,
        limits: Limits,
        emit: Emit,
        cases: Cases = (),
        inference: Inference | None = None,
    ) -> None:
        self._evaluator = evaluator
        self._inference = inference or Inference(evaluator.plan.target)
        self._limits = limits
        self._emit = emit
        self._budget = Budget(limits)
        self._findings = Findings(evaluator.testbed, self._budget, emit)
        self._coverage = Coverage(plan=evaluator.plan.identity)
        self._floor = Floor(evaluator.plan, self._coverage)
        self._old_cases = OldCases(evaluator, cases, limits, self._findings, emit)
        faults = list(filter((limits.bounds or Bounds()).allow, evaluator.plan.faults))
        self._opening = Opening(evaluator, self._floor, self._coverage, limits.shard, faults)
        self._findings.approved = self._opening.approved
        self._setups: Setups
        self._guidance = Guidance(limits.shard)
        self._source: Source | None = None
        """Of the runs that are being made. None for old cases."""
        self._harmless_tools: set[str] = set()
        self._plain: Sequence[Setup] = ()
        """What shrinking may try. None are known if time runs out in the undisturbed runs."""
        evaluator.on_run, evaluator.names_known_issues = self._on_run, True

    @property
    def _only_replays(self) -> bool:
        return self._limits.runs == 0

    @property
    def _has_one_graph(self) -> bool:
        """The opening needs that, and so cannot serve drawn programs."""
        return self._evaluator.plan.target.app != GENERATED

    def run(self) -> Finished:
        testbed, limits, findings = self._evaluator.testbed, self._limits, self._findings
        seconds = None if limits.bounds and limits.is_default else limits.seconds
        self._emit(SearchStarted(self._evaluator.plan, limits.seed, seconds, limits.runs))
        testbed.deadline = math.inf if limits.is_default else self._budget.ends_at
        reason = doubt = ""
        try:
            self._prepare()
            if not limits.cases_last:
                # Stale cases must leave time for the search.
                self._replay(until=(limits.seconds or math.inf) / 2)
                findings.pursue_all()
                self._budget.runs = 0
            self._open()
            if not limits.bounds:
                self._set_deadline()
                findings.pursue_all()
            if not (findings.has_enough() or self._only_replays):
                reason = self._enumerate(limits.bounds) if limits.bounds else self._search()
            self._open()
            self._replay()
            findings.pursue_all()
        except Stopped:
            reason = "interrupted" if testbed.interrupted else ""
            self._wind_down()
        except Inconclusive as error:
            doubt = str(error)
        except InternalError as error:
            doubt = OWN_FAULT
            for line in str(error).splitlines():
                self._emit(Notice(line))
        finally:
            testbed.deadline = math.inf
        return self._conclude(reason, doubt or findings.doubt)

    def _prepare(self) -> None:
        conversations: Sequence[Json] = (None,)
        runs, inference = itertools.count(1), self._inference

        def on_first_run(played: Run) -> None:
            inference.hear(played)
            self._emit(Advanced(0, 0, self._budget.seconds(), 0, None, (), next(runs)))

        if not self._only_replays:
            conversations = self._floor.learn(self._evaluator, self._limits.bounds, on_first_run)
            if first_runs := self._evaluator.first_runs:
                inference.check_answers(list(map(first_runs.model, conversations)))
            if inference.settings:
                self._emit(Inferred(inference.settings))
        inference.is_final = True
        self._setups = Setups(self._evaluator, self._limits, conversations)
        self._plain = self._setups.plain
        if self._has_one_graph and not self._only_replays:
            self._opening.begin(self._setups.listed(1))

    def _replay(self, until: float = math.inf) -> None:
        self._source = None
        while not self._findings.has_enough() and self._budget.seconds() < until:
            if not self._old_cases.step():
                return

    def _open(self) -> None:
        """Run what the opening has due. A search may show it more to race."""
        self._source = "opening"
        while not self._findings.has_enough() and self._budget.has_runs_left():
            if not self._opening.step():
                return
            if self._limits.findings or self._budget.seconds_left() > 0:
                self._findings.pursue_all(at_least=self._opening.may_yet_find())

    def _search(self) -> str:
        """Gives the reason, if it ends before its limits."""
        evaluator, budget, findings = self._evaluator, self._budget, self._findings
        seed = self._limits.shard.seed(self._limits.seed)
        batches = Batches(evaluator, self._setups, self._guidance, seed, budget, findings)
        idle_batches = 0
        while budget.has_runs_left() and not findings.has_enough():
            if idle_batches == _IDLE_BATCHES_MAX:
                return "the search finds no new schedule any more"
            runs_before, self._source = budget.runs, "machine"
            evaluator.cache.forget_if_large()
            got_further = batches.step()
            findings.pursue_all()
            self._open()
            idle_batches = 0 if got_further or budget.runs > runs_before else idle_batches + 1
        return ""

    def _enumerate(self, bounds: Bounds) -> str:
        self._source = "exhaustive"
        setups = self._setups.listed(len(self._limits.durabilities))
        enumeration = Enumeration(self._evaluator, setups, bounds)
        while enumeration.step():
            if verdict_of(self._findings.found.values(), None) == "fail":
                self._set_deadline()
            self._findings.pursue_all()
            if self._findings.has_enough() or not self._budget.has_runs_left():
                return ""
        self._coverage.tested.add(EXHAUSTIVE)
        return (
            f"exhausted {enumeration.bounds} in {counted(self._budget.runs, 'run')};"
            f" {enumeration.skipped} points were skipped as equivalent"
        )

    def _set_deadline(self) -> None:
        """Findings of an opening that took all of the default time are shrunk all the same."""
        testbed, ends_at = self._evaluator.testbed, self._budget.ends_at
        if testbed.deadline > ends_at:
            testbed.deadline = max(ends_at, time.monotonic() + _LATE_SECONDS)
            self._findings.pursue_all()
            testbed.deadline = ends_at

    def _wind_down(self) -> None:
        testbed = self._evaluator.testbed
        was_interrupted = testbed.interrupted
        is_patient = self._limits.is_default and not was_interrupted
        with testbed.grace(math.inf if is_patient else _GRACE_SECONDS):
            self._findings.report_unshrunk()
            with suppress(Stopped):
                if is_patient:
                    self._open()
                elif not was_interrupted:
                    self._replay()
            self._findings.report_unshrunk()

    def _on_run(self, played: Run, summary: RunSummary) -> None:
        evaluator, findings = self._evaluator, self._findings
        add_run(self._coverage, played)
        self._harmless_tools |= played.harmless_tools
        self._floor.add_tools_that_only_read(played)
        self._floor.add_real_time_limits(played.real_time_limits)
        if played.checked_invariants:
            names = evaluator.runner.ready.traits.invariants
            self._coverage.tested.update(Goal("invariant", name) for name in names)
        if self._has_one_graph and not self._only_replays:
            self._opening.note(played, summary.schedule.setup)
        marks = tuple(mark_of(*one) for one in races_in(played) if self._guidance.note_race(*one))
        self._coverage.race_marks.update(marks)
        if findings.shrinking is None:
            self._budget.runs += 1
            self._note_search_run(summary)
        for signature in summary.signatures:
            suspect = findings.waiting.get(signature)
            if isinstance(suspect, ScheduleShrinker):
                suspect.offer(summary)
            elif not findings.is_muted(signature):
                findings.add(
                    signature, ScheduleShrinker(evaluator, signature, summary, self._plain)
                )
        progress = findings.progress(evaluator.runs, evaluator.fingerprints, played.fingerprint)
        self._emit(replace(progress, race_marks=marks))

    def _note_search_run(self, summary: RunSummary) -> None:
        if self._source:
            self._coverage.runs_by_source[self._source] += 1
        self._guidance.note_run(summary)

    def _remarks(self) -> Iterator[str]:
        evaluator, testbed = self._evaluator, self._evaluator.testbed
        if lost := evaluator.runner.lost_workers:
            yield f"{lost} run(s) lost a worker uninvited, and were repeated"
        for name in () if self._only_replays else self._floor.unused_skips():
            yield f"--skip {name} names nothing that this search was to test"
        if harmless := sorted(self._harmless_tools - self._coverage.effects):
            yield f"these tools only read or hand off, and are no effects: {', '.join(harmless)}"
        if self._coverage.effects and (assumed := assumption(evaluator.plan.target.guard)):
            yield assumed
        if printed := testbed.take_output().strip():
            line = printed.splitlines()[0]
            yield f"the target printed: {line[:200]}{'…' * (len(line) > 200)}"
        for cause in testbed.take_recoveries():
            yield f"{cause}; it was started afresh, and the run was repeated"
        if self._old_cases.left and not (self._findings.has_enough() or testbed.interrupted):
            yield f"time ran out before {len(self._old_cases.left)} case(s) were replayed"

    def _conclude(self, reason: str, doubt: str) -> Finished:
        evaluator = self._evaluator
        with suppress(SandboxLost):  # The search has then ended in doubt already.
            if not self._only_replays and evaluator.runner.pool.stopped_connections():
                self._floor.add_stopped_connections()
        for remark in self._remarks():
            self._emit(Notice(remark))
        exhausted = EXHAUSTIVE in self._coverage.tested
        if self._limits.bounds and not (exhausted or reason):
            reason = "it stopped before the bounds were exhausted"
        interrupted = INTERRUPTED * evaluator.testbed.interrupted
        end = self._findings.conclude(doubt, doubt or interrupted or self._coverage.why_no_pass())
        return replace(
            end,
            reason=end.reason or reason,
            runs=evaluator.runs,
            distinct_schedules=len(evaluator.fingerprints),
            fingerprints=frozenset(evaluator.fingerprints),
            replays=tuple(self._old_cases.replays),
            coverage=self._coverage,
            exhausted=exhausted,
            unknowns=dict(evaluator.unknowns),
            distinct_programs=len(evaluator.programs),
        )
