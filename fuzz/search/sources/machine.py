"""The Hypothesis state machine. After each move, the run so far is finished and judged."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import hypothesis
from hypothesis import Phase
from hypothesis import strategies as st
from hypothesis.errors import Unsatisfiable
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)

from thawline.fuzz.config.target import GENERATED
from thawline.fuzz.search.budget import Budget
from thawline.fuzz.search.cache import RunSummary
from thawline.fuzz.search.evaluator import GraphEvaluator
from thawline.fuzz.search.findings import Findings
from thawline.models.anomalies import ANOMALIES, Signature
from thawline.models.faults import DISTURBANCES
from thawline.models.moves import Schedule, Setup, Start, calls_in
from thawline.models.view import View
from thawline.strategies import seeding
from thawline.strategies.moves import Options, draw_move

_EXAMPLES_PER_BATCH = 40
_STEPS_MAX = 9
# A drawn program gets a few runs only, and a batch is long, since it starts with the smallest.
_PROGRAMS_PER_BATCH = 150
_STEPS_PER_PROGRAM = 3
# Hypothesis does the coarse shrinking. Past this much work, the shrinker is quicker. A step that
# the cache answers costs about a fortieth of a run.
_SHRINK_RUNS_MAX = 25
_STEPS_PER_RUN = 40
# Calls beyond the serial run's. A start is always open, so unchecked they crowd out the faults.
_SPARE_CALLS = (2, 1, 2, 1, 3, _STEPS_MAX)


class Diverged(Exception):
    """A run departed from the model."""

    def __init__(self, signature: Signature, summary: RunSummary) -> None:
        super().__init__(signature)
        self.signature = signature
        self.summary = summary


# Hypothesis tells failures apart by class, and so never shrinks one anomaly into another.
_FAILURES = {anomaly: type(anomaly, (Diverged,), {}) for anomaly in ANOMALIES}

Visit = Callable[[Schedule], tuple[RunSummary, Signature | None]]
"""Judges a schedule, and says which of its findings to fail on, if any."""


def _move_rule(name: str) -> Any:
    def make_move(self: "ThreadMachine", data: st.DataObject) -> None:
        assert self.view is not None
        move = draw_move(data, self.options[name], self.view)
        self.step_to(Schedule(self.schedule.setup, (*self.schedule.moves, move)))

    make_move.__name__ = make_move.__qualname__ = "make_" + name.replace("-", "_")
    return precondition(lambda self: name in self.options)(rule(data=st.data())(make_move))


class ThreadMachine(RuleBasedStateMachine):
    """Callers and faults round one thread. The faults in force decide which rules are open."""

    def __init__(
        self, evaluator: GraphEvaluator, setups: st.SearchStrategy[Setup], visit: Visit
    ) -> None:
        super().__init__()
        self.schedule = Schedule(Setup())
        self.options: Options = {}
        self.view: View | None = None
        self._evaluator = evaluator
        self._setups = setups
        self._visit = visit
        self._calls_max = math.inf

    @initialize(data=st.data())
    def set_up(self, data: st.DataObject) -> None:
        """Start somewhere along the serial run, or the first call would draw all the faults."""
        setup = data.draw(self._setups)
        serial = self.step_to(Schedule(setup)).ending
        if setup.program is None:  # A drawn program gets too few steps for calls to crowd.
            spare_calls = data.draw(st.sampled_from(_SPARE_CALLS))
            self._calls_max = self._evaluator.serial_calls(setup) + spare_calls
        length = data.draw(st.integers(min(1, len(serial)), len(serial)))
        self.step_to(Schedule(setup, serial[:length]))

    invoke = _move_rule("invoke")
    resume = _move_rule("resume")
    proceed = _move_rule("continue")
    thaw = _move_rule("thaw")
    other_thread = _move_rule("other-thread")
    resend = _move_rule("resend")
    expire = _move_rule("expire")
    skew = _move_rule("skew")
    heal = _move_rule("heal")
    rewind = _move_rule("rewind")
    update = _move_rule("update")
    delete = _move_rule("delete")

    @precondition(lambda self: not self.options)
    @rule()
    def rest(self) -> None:
        """The thread is finished, and Hypothesis wants some rule to be open."""

    def step_to(self, schedule: Schedule) -> RunSummary:
        summary, failure = self._visit(schedule)
        if failure is not None:
            raise _FAILURES[failure.anomaly](failure, summary)
        self.schedule, self.view = summary.schedule, summary.view
        may_call = calls_in(summary.schedule.moves) < self._calls_max
        self.options = {
            rule: options
            for rule, options in self._evaluator.options(summary).items()
            if may_call or not isinstance(options[0], Start)
        }
        return summary


for _name in DISTURBANCES:
    setattr(ThreadMachine, _name.replace("-", "_"), _move_rule(_name))


class _BatchOver(KeyboardInterrupt):
    """Gets out of Hypothesis, which has no budget but a count of examples."""


class Batches:
    """Runs the state machine in seeded batches."""

    def __init__(
        self,
        evaluator: GraphEvaluator,
        setups: st.SearchStrategy[Setup],
        seed: int,
        budget: Budget,
        findings: Findings,
    ) -> None:
        self._evaluator = evaluator
        self._setups = setups
        self._seed = seed
        self._budget = budget
        self._findings = findings
        self._batch = 0
        self._shrink_runs = 0.0
        self._draws_programs = evaluator.plan.target.app == GENERATED

    def step(self) -> bool:
        """Up to the batch's next finding. With that muted, the same seed goes on from there."""
        examples, steps = _EXAMPLES_PER_BATCH, _STEPS_MAX
        if self._draws_programs:
            examples, steps = _PROGRAMS_PER_BATCH, _STEPS_PER_PROGRAM
        settings = seeding.settings(
            max_examples=examples, stateful_step_count=steps, phases=(Phase.generate, Phase.shrink)
        )

        @hypothesis.seed(hash((self._seed, self._batch)))
        def machine() -> ThreadMachine:
            return ThreadMachine(self._evaluator, self._setups, self._visit)

        self._shrink_runs = 0
        with suppress(_BatchOver, Diverged, Unsatisfiable), seeding.without_local_constants():
            run_state_machine_as_test(machine, settings=settings)  # type: ignore[arg-type]
        if self._findings.shrinking is None:
            self._batch += 1
            return False
        self._findings.pursue(self._findings.shrinking)
        return True

    def _visit(self, schedule: Schedule) -> tuple[RunSummary, Signature | None]:
        evaluator, findings = self._evaluator, self._findings
        if findings.shrinking:
            self._shrink_runs += (not evaluator.cache.knows(schedule)) + 1 / _STEPS_PER_RUN
            # Hypothesis loses the moves whenever it changes the program. The shrinker keeps them.
            if self._draws_programs or self._shrink_runs >= _SHRINK_RUNS_MAX:
                raise _BatchOver
        elif self._budget.turn_is_over() and not evaluator.cache.holds(schedule):
            raise _BatchOver
        summary = evaluator.visit(schedule)
        fresh = [signature for signature in summary.signatures if findings.is_waiting(signature)]
        if findings.shrinking is None and fresh:
            findings.shrinking = fresh[0]
        return summary, findings.shrinking if findings.shrinking in fresh else None
