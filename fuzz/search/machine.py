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

from thawline.fuzz.search import seeding
from thawline.fuzz.search.explorer import Explorer, Verdict
from thawline.models.anomalies import ANOMALIES, Signature
from thawline.models.moves import Schedule, Setup, Start, calls_in
from thawline.strategies.moves import Options, draw_move

_STEPS_MAX = 9
# Calls beyond the serial run's. A start is always open, so unchecked they crowd out the faults.
_SPARE_CALLS = (2, 1, 2, 1, 3, _STEPS_MAX)


class Diverged(Exception):
    """A run departed from the model."""

    def __init__(self, signature: Signature, verdict: Verdict) -> None:
        super().__init__(signature)
        self.signature = signature
        self.verdict = verdict


# Hypothesis tells failures apart by class, and so never shrinks one anomaly into another.
_FAILURES = {anomaly: type(anomaly, (Diverged,), {}) for anomaly in ANOMALIES}

Visit = Callable[[Schedule], tuple[Verdict, Signature | None]]
"""Judges a schedule, and says which of its findings to fail on, if any."""


def _move_rule(name: str) -> Any:
    def make_move(self: "ThreadMachine", data: st.DataObject) -> None:
        move = draw_move(data, self.options[name])
        self.step_to(Schedule(self.schedule.setup, (*self.schedule.moves, move)))

    make_move.__name__ = make_move.__qualname__ = "make_" + name.replace("-", "_")
    return precondition(lambda self: name in self.options)(rule(data=st.data())(make_move))


class ThreadMachine(RuleBasedStateMachine):
    """Callers and faults round one thread. The faults in force decide which rules are open."""

    def __init__(self, explorer: Explorer, setups: st.SearchStrategy[Setup], visit: Visit) -> None:
        super().__init__()
        self.schedule = Schedule(Setup())
        self.options: Options = {}
        self._explorer = explorer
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
            self._calls_max = self._explorer.serial_calls(setup) + spare_calls
        length = data.draw(st.integers(min(1, len(serial)), len(serial)))
        self.step_to(Schedule(setup, serial[:length]))

    invoke = _move_rule("invoke")
    resume = _move_rule("resume")
    proceed = _move_rule("continue")
    freeze = _move_rule("freeze")
    thaw = _move_rule("thaw")
    delay = _move_rule("delay")
    resend = _move_rule("resend")
    crash = _move_rule("crash")
    fail_effect = _move_rule("fail")
    fail_saver_before = _move_rule("fail-before")
    fail_saver_after = _move_rule("fail-after")
    cancel = _move_rule("cancel")
    expire = _move_rule("expire")
    skew = _move_rule("skew")
    partition = _move_rule("partition")
    heal = _move_rule("heal")
    rewind = _move_rule("rewind")
    update = _move_rule("update")
    delete = _move_rule("delete")

    @precondition(lambda self: not self.options)
    @rule()
    def rest(self) -> None:
        """The thread is finished, and Hypothesis wants some rule to be open."""

    def step_to(self, schedule: Schedule) -> Verdict:
        verdict, failure = self._visit(schedule)
        if failure is not None:
            raise _FAILURES[failure.anomaly](failure, verdict)
        self.schedule = verdict.schedule
        may_call = calls_in(verdict.schedule.moves) < self._calls_max
        self.options = {
            rule: options
            for rule, options in self._explorer.options(verdict).items()
            if may_call or not isinstance(options[0], Start)
        }
        return verdict


def run_batch(
    explorer: Explorer,
    setups: st.SearchStrategy[Setup],
    visit: Visit,
    seed: int,
    examples: int,
    steps: int = _STEPS_MAX,
) -> None:
    """Generate, and on a failure shrink. `visit` sees every schedule, so nothing is returned."""
    settings = seeding.settings(
        max_examples=examples, stateful_step_count=steps, phases=(Phase.generate, Phase.shrink)
    )

    @hypothesis.seed(seed)
    def machine() -> ThreadMachine:
        return ThreadMachine(explorer, setups, visit)

    with suppress(Diverged, Unsatisfiable), seeding.without_local_constants():
        run_state_machine_as_test(machine, settings=settings)  # type: ignore[arg-type]
