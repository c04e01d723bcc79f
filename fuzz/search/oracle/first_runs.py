"""The undisturbed runs that come before any search of a user's graph."""

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TypeVar

from thawline.fuzz.config.plan import Plan
from thawline.fuzz.driver.runner import Runner
from thawline.fuzz.driver.testbed import Testbed
from thawline.fuzz.errors import Inconclusive, UsageError
from thawline.fuzz.search.goals import races_along
from thawline.fuzz.search.oracle.conversations import Conversations
from thawline.fuzz.search.oracle.learned_model import AppFails, LearnedModel
from thawline.fuzz.search.oracle.paths import questions_of
from thawline.fuzz.search.oracle.serial import SerialOracle
from thawline.models.checks.branches import rival_branches, tool_in
from thawline.models.checks.facts import Facts, node_of
from thawline.models.faults import needs_async
from thawline.models.gates import Gate
from thawline.models.history import Passed, TaskStarted
from thawline.models.moves import Setup
from thawline.models.run import Run
from thawline.models.tools import ToolLeft
from thawline.models.values import Json, canonical

Result = TypeVar("Result")

# How LangGraph and LangChain say that a part exists only for the other kind of call.
_WRONG_MODE = ("TypeError", "NotImplementedError", "InvalidStateError")
_RIVALS = "parallel branches that share data"


@dataclass(frozen=True)
class Survey:
    conversations: tuple[Json, ...]
    tools: Conversations


class FirstRuns:
    """They decide between sync and async calls, and find the conversations worth a search."""

    def __init__(self, testbed: Testbed, runner: Runner, plan: Plan) -> None:
        self.on_run: Callable[[Run], None] = lambda played: None
        self._reach: set[object] = set()
        """What the runs of the latest conversation got to."""
        self._testbed = testbed
        self._runner = runner
        self._target = plan.target
        self._models: dict[tuple[bool, str], LearnedModel] = {}
        self._other_models: dict[str, LearnedModel] = {}
        self._tools = Conversations(())
        self._surveys: dict[frozenset[str], Survey] = {}
        ready = runner.ready
        wanted = ready.traits.prefers_async or plan.prefers_async or needs_async(plan.faults)
        self._modes = [m for m in (wanted, not wanted) if (ready.async_ if m else ready.sync)]

    def model(self, conversation: Json) -> LearnedModel:
        key = self._modes[0], canonical(conversation)
        if key not in self._models:
            return self._in_a_mode_that_works(lambda: self._learn(conversation).sampled())
        return self._models[key]

    def other_model(self, conversation: Json) -> LearnedModel:
        """For the second thread, which begins with the second input if a thread can."""
        if (key := canonical(conversation)) not in self._other_models:
            self._other_models[key] = self._other_model(self.model(conversation))
        return self._other_models[key]

    def _other_model(self, first: LearnedModel) -> LearnedModel:
        def learn(value: Json) -> LearnedModel:
            oracle = SerialOracle(
                self._testbed, self._runner, (value,), first.reference.setup, lambda played: None
            )
            return LearnedModel(replace(self._target, inputs=(value,)), oracle)

        with suppress(UsageError, Inconclusive, IndexError):
            return learn(first.inputs[1])
        return first if len(first.inputs) == 1 else learn(first.inputs[0])

    def survey(self, skipped: Collection[str]) -> Survey:
        """The stand-in model leaves the `skipped` tools alone."""
        if (key := frozenset(skipped)) not in self._surveys:
            self._surveys[key] = self._in_a_mode_that_works(lambda: self._survey(skipped))
        return self._surveys[key]

    def _in_a_mode_that_works(self, work: Callable[[], Result]) -> Result:
        modes = self._modes
        outcomes: dict[bool, Result] = {}
        failures: list[AppFails] = []
        for mode in modes:
            self._modes = [mode]
            try:
                outcomes[mode] = work()
            except AppFails as failure:
                failures.append(failure)
                if failure.error not in _WRONG_MODE:
                    break
            else:
                if not any("NotImplementedError" in one for one in self._tools.errors.values()):
                    outcomes = {mode: outcomes[mode]}
                    break
        if not outcomes:
            self._modes = modes
            raise failures[0]
        mode = next(iter(outcomes))
        self._modes = [mode]
        self._runner.ready = replace(self._runner.ready, sync=not mode, async_=mode)
        return outcomes[mode]

    def _learn(self, conversation: Json) -> LearnedModel:
        setup = Setup(use_async=self._modes[0], conversation=conversation)
        inputs = self._target.inputs or ({},)
        oracle = SerialOracle(self._testbed, self._runner, inputs, setup, self._hear)
        model = LearnedModel(self._target, oracle)
        self._models[setup.use_async, canonical(conversation)] = model
        return model

    def _hear(self, played: Run) -> None:
        self._tools.hear(played.tool_reports)
        self._tools.writers |= _tools_that_update(played)
        self._reach |= set(_reached(played))
        self.on_run(played)

    def _survey(self, skipped: Collection[str]) -> Survey:
        """It begins with a model that calls no tool, and so learns which there are."""
        tools = self._tools = Conversations(skipped)
        reaches: dict[LearnedModel, set[object]] = {}
        failures: list[AppFails] = []
        conversation: Json = []
        while conversation is not None:
            self._reach = set()
            try:
                model = self._learn(conversation)
                reaches[model] = self._reach | _races(model)
                # Two calls in one message also matter where one question is about both.
                if tools.is_parallel and any(map(questions_of, model.paths.scripts)):
                    reaches[model].add("parallel")
                tools.succeeded()
            except AppFails as failure:
                failures.append(failure)
                tools.failed(str(failure))
            conversation = tools.next()
        if not reaches:
            raise failures[-1]
        kept = [model.sampled() for model in _few_that_reach_all(reaches)]
        if not tools.has_choices:  # Its cases then need no conversation.
            kept[0].reference.setup = replace(kept[0].reference.setup, conversation=None)
            self._models[self._modes[0], canonical(None)] = kept[0]
        return Survey(tuple(one.reference.setup.conversation for one in kept), tools)


def _races(model: LearnedModel) -> set[object]:
    return {goal for path in model.paths.scripts for goal in races_along(path, model.reference)}


def _reached(played: Run) -> Iterator[object]:
    if rival_branches(Facts(played.history)):
        yield _RIVALS
    for event in played.history.events:
        if isinstance(event, TaskStarted):
            yield "node", node_of(event.task)
    for report in played.tool_reports:
        if isinstance(report, ToolLeft) and report.how == "returned":
            yield "tool", report.name
    for _, gate in played.trace:
        if isinstance(gate, Gate) and gate.is_statement and not gate.within:
            yield gate.kind, gate.operation


def _few_that_reach_all(reaches: dict[LearnedModel, set[object]]) -> list[LearnedModel]:
    """In the order in which they were tried."""
    left, kept = set().union(*reaches.values()), set[LearnedModel]()
    while left or not kept:
        kept.add(best := max(reaches, key=lambda model: len(reaches[model] & left)))
        left -= reaches[best]
    return [model for model in reaches if model in kept]


def _tools_that_update(played: Run) -> set[str]:
    sent = [one for one in played.history.events if isinstance(one, Passed) and one.gate.resource]
    uses = {
        (tool_in(one.branch), one.gate.of_store or one.gate.resource, one.gate.writes)
        for one in sent
    }
    return {tool for tool, resource, writes in uses if writes and (tool, resource, False) in uses}
