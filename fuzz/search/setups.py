"""The setups that a search on a graph may use."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

from hypothesis import strategies as st

from thawline.fuzz.config.limits import Limits
from thawline.fuzz.config.target import GENERATED
from thawline.fuzz.errors import UsageError
from thawline.fuzz.search.evaluator import GraphEvaluator
from thawline.fuzz.search.oracle.paths import moves_of
from thawline.models.faults import needs_async
from thawline.models.graph.program_json import to_json
from thawline.models.moves import DURABILITIES, Schedule, Setup
from thawline.models.values import Json
from thawline.strategies.moves import setups
from thawline.strategies.programs import programs

_RANK_OF_ANOTHER_SETUP = 3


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

    def with_programs(self) -> st.SearchStrategy[Setup]:
        return setups(self._durabilities, self._modes, programs().map(to_json))

    def beginnings(self) -> list[tuple[Schedule, int]]:
        """Each start of each undisturbed way through the graph, and its rank.

        None for drawn programs.
        """
        found: dict[str, tuple[Schedule, int]] = {}
        for plainest in () if self._evaluator.plan.target.app == GENERATED else self.listed(1):
            for way, moves in enumerate(map(moves_of, self._evaluator.paths(plainest).scripts)):
                for other, length in product(self.plain, (*range(1, len(moves) + 1), 0)):
                    setup = replace(other, conversation=plainest.conversation)
                    rank = (
                        bool(way) + 3 * (not length) + _RANK_OF_ANOTHER_SETUP * (setup != plainest)
                    )
                    begun = Schedule(setup, moves[:length])
                    found.setdefault(repr(begun), (begun, rank))
        return list(found.values())


def _modes(evaluator: GraphEvaluator) -> list[bool]:
    """The values that `use_async` may take."""
    ready, faults = evaluator.runner.ready, evaluator.plan.faults
    modes = [mode for mode, works in ((False, ready.sync), (True, ready.async_)) if works]
    if not needs_async(faults):
        return modes
    if not ready.async_ and len(faults) == 1:
        raise UsageError(f"the fault `{faults[0]}` needs async calls, and this target has none")
    return modes[-1:]
