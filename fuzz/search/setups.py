"""The setups that a search on a graph may use."""

from collections.abc import Sequence
from dataclasses import replace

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

_PLAIN_SHARE = 2
_PLAIN_SHARE_IF_ALONE = 5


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
        """Without a conversation. Mostly the plainest, since any other needs runs of its own."""
        if self._evaluator.plan.target.app == GENERATED:
            return setups(self._durabilities, self._modes, programs().map(to_json))
        others = setups(self._durabilities, self._modes)
        share = _PLAIN_SHARE if len(self.plain) > 1 else _PLAIN_SHARE_IF_ALONE
        is_plain = st.sampled_from([True] * share + [False])
        return is_plain.flatmap(lambda plain: st.just(self.plain[0]) if plain else others)

    def beginnings(self) -> list[Schedule]:
        """Each start of each undisturbed way through the graph. None for drawn programs."""
        found: dict[str, Schedule] = {}
        for setup in () if self._evaluator.plan.target.app == GENERATED else self.listed(1):
            for moves in map(moves_of, self._evaluator.paths(setup).scripts):
                for length in (*range(1, len(moves) + 1), 0):
                    begun = Schedule(setup, moves[:length])
                    found.setdefault(repr(begun), begun)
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
