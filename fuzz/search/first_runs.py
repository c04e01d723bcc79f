"""The undisturbed runs that come before any search of a user's graph."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import TypeVar

from thawline.fuzz.driver.engine import Engine, Played
from thawline.fuzz.driver.lab import Lab
from thawline.fuzz.search.acquaintance import Acquaintance, AppFails
from thawline.fuzz.search.conversations import Conversations
from thawline.fuzz.search.goals import races_along
from thawline.fuzz.search.oracle import SerialOracle
from thawline.fuzz.search.plan import Plan
from thawline.models.moves import Setup
from thawline.models.values import Json, canonical

Result = TypeVar("Result")

# How LangGraph and LangChain say that a part exists only for the other kind of call.
_WRONG_MODE = ("TypeError", "NotImplementedError", "InvalidStateError")


@dataclass(frozen=True)
class Survey:
    conversations: tuple[Json, ...]
    tools: Conversations


class FirstRuns:
    """They decide between sync and async calls, and find the conversations worth a search."""

    def __init__(self, lab: Lab, engine: Engine, plan: Plan) -> None:
        self.on_run: Callable[[], None] = lambda: None
        self._lab = lab
        self._engine = engine
        self._target = plan.target
        self._known: dict[tuple[bool, str], Acquaintance] = {}
        self._tools = Conversations(())
        self._surveys: dict[frozenset[str], Survey] = {}
        ready = engine.ready
        wanted = ready.traits.prefers_async or "cancel" in plan.faults
        self._modes = [m for m in (wanted, not wanted) if (ready.async_ if m else ready.sync)]

    def known(self, conversation: Json) -> Acquaintance:
        key = self._modes[0], canonical(conversation)
        if key not in self._known:
            return self._in_a_mode_that_works(lambda: self._get_to_know(conversation))
        return self._known[key]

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
        self._engine.ready = replace(self._engine.ready, sync=not mode, async_=mode)
        return outcomes[mode]

    def _get_to_know(self, conversation: Json) -> Acquaintance:
        setup = Setup(use_async=self._modes[0], conversation=conversation)
        inputs = self._target.inputs or ({},)
        oracle = SerialOracle(self._lab, self._engine, inputs, setup, self._hear)
        known = Acquaintance(self._target, oracle)
        self._known[setup.use_async, canonical(conversation)] = known
        return known

    def _hear(self, played: Played) -> None:
        self._tools.hear(played.tool_reports)
        self.on_run()

    def _survey(self, skipped: Collection[str]) -> Survey:
        """It begins with a model that calls no tool, and so learns which there are."""
        tools = self._tools = Conversations(skipped)
        working: list[Acquaintance] = []
        failures: list[AppFails] = []
        conversation: Json = []
        while conversation is not None:
            try:
                known = self._get_to_know(conversation)
                working += [] if tools.is_probe else [known]
                tools.succeeded()
            except AppFails as failure:
                failures.append(failure)
                tools.failed(str(failure))
            conversation = tools.next()
        if not working:
            raise failures[-1]
        first, *others = working
        if not tools.tools:  # Its cases then need no conversation.
            first.reference.setup = replace(first.reference.setup, conversation=None)
            self._known[self._modes[0], canonical(None)] = first
        elif first.reference.setup.conversation == [] and others:
            is_covered = _reach(first) <= set().union(*map(_reach, others))
            working = others + [first] * (not is_covered)
        return Survey(tuple(one.reference.setup.conversation for one in working), tools)


def _reach(known: Acquaintance) -> set[object]:
    return {goal for path in known.paths.scripts for goal in races_along(path, known.reference)}
