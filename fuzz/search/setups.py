"""The setups that a search on a graph may use."""

from collections.abc import Sequence
from dataclasses import replace

from hypothesis import strategies as st

from thawline.fuzz.config.limits import Limits
from thawline.fuzz.config.target import GENERATED
from thawline.fuzz.errors import UsageError
from thawline.fuzz.search.evaluator import GraphEvaluator
from thawline.models.faults import needs_async
from thawline.models.graph.program_json import to_json
from thawline.models.moves import DURABILITIES, Setup
from thawline.models.values import Json
from thawline.strategies.moves import setups
from thawline.strategies.programs import programs


class Setups:
    """Each kind of call with each durability and conversation, the plainest first."""

    def __init__(
        self, evaluator: GraphEvaluator, limits: Limits, conversations: Sequence[Json]
    ) -> None:
        self._evaluator = evaluator
        self._durabilities = limits.durabilities
        self._conversations = conversations
        self._modes = _modes(evaluator)
        self.plain = [
            Setup(durability, use_async)
            for use_async in self._modes
            for durability in DURABILITIES
            if durability in limits.durabilities
        ]
        """Without a conversation."""

    def listed(self, first: int | None = None) -> list[Setup]:
        """The `first` few plain ones, or all of them, in each conversation."""
        plain = self.plain[:first]
        return [replace(one, conversation=said) for one in plain for said in self._conversations]

    def drawn(self) -> st.SearchStrategy[Setup]:
        evaluator, pauses = self._evaluator, range(0)
        if evaluator.first_runs:  # A built-in app reads no clock, so no time need pass.
            pauses = range(2, evaluator.serial_calls(self.listed(1)[0]) + 2)
        drawn = programs().map(to_json) if evaluator.plan.target.app == GENERATED else None
        return setups(self._durabilities, self._modes, drawn, self._conversations, pauses)


def _modes(evaluator: GraphEvaluator) -> list[bool]:
    """The values that `use_async` may take."""
    ready, faults = evaluator.runner.ready, evaluator.plan.faults
    modes = [mode for mode, works in ((False, ready.sync), (True, ready.async_)) if works]
    if not needs_async(faults):
        return modes
    if not ready.async_ and len(faults) == 1:
        raise UsageError(f"the fault `{faults[0]}` needs async calls, and this target has none")
    return modes[-1:]
