"""What the state machine's draws lean toward: races that lack an order, and untried moves."""

from collections import Counter
from collections.abc import Hashable, Iterator

from thawline.fuzz.config.shard import Shard
from thawline.fuzz.search.cache import RunSummary
from thawline.models.gates import Gate
from thawline.models.moves import Disturb, Move, OtherThread, Resume, Schedule, Start, Thaw
from thawline.models.races import Race, can_race
from thawline.models.values import canonical
from thawline.models.view import View

_HOLDS = ("freeze", "suspend")


class Guidance:
    """Ranks the open moves, the most promising at 0.

    What it learns counts only from the next `update`. Hypothesis needs the same draws to give the
    same moves throughout a batch.
    """

    def __init__(self, shard: Shard) -> None:
        self._shard = shard
        self._tries: Counter[Hashable] = Counter()
        self._outcomes: set[int] = set()
        self._orders: dict[Race, set[bool]] = {}
        self._raced: set[str] = set()
        self._lacking: set[tuple[str, bool]] = set()
        """A label, and whether a rival has yet to come before it, or else after it."""
        self._new_tries: list[Hashable] = []
        self._new_outcomes: set[int] = set()

    def note_race(self, race: Race, is_reversed: bool) -> bool:
        """Whether this order of it is new."""
        orders = self._orders.setdefault(race, set())
        is_new = is_reversed not in orders
        orders.add(is_reversed)
        return is_new

    def note_run(self, summary: RunSummary) -> None:
        self._new_outcomes.add(summary.outcome)
        schedule = summary.schedule
        self.note_moves(
            Schedule(schedule.setup, schedule.moves + summary.ending), len(schedule.moves)
        )

    def note_moves(self, schedule: Schedule, since: int = 0) -> None:
        moves = schedule.moves
        if schedule.setup.pause_before:  # Such a run is not judged by its values.
            return
        for length in range(since, len(moves) - (bool(moves) and moves[-1].do in _HOLDS)):
            self._new_tries.append(_key(_context(schedule, length), moves[length]))

    def update(self) -> None:
        self._tries.update(set(self._new_tries))
        self._outcomes |= self._new_outcomes
        self._new_tries, self._new_outcomes = [], set()
        self._raced = {race.earlier for race in self._orders}
        self._lacking = {
            (race.earlier, False in orders)
            for race, orders in self._orders.items()
            if len(orders) == 1
        }

    def is_new_outcome(self, summary: RunSummary) -> bool:
        return summary.outcome not in self._outcomes

    def is_untried(self, before: Schedule, move: Move) -> bool:
        return not self._tries[_key(_context(before, len(before.moves)), move)]

    def ranked(self, before: Schedule, view: View, moves: list[Move]) -> Iterator[tuple[int, Move]]:
        """`moves` are those of one rule, the plainest first."""
        context = _context(before, len(before.moves))
        is_first = not any(isinstance(move, Disturb) for move in before.moves)
        places = {gate.label: place for place, gate in enumerate(view.upcoming)}
        for move in moves:
            key = _key(context, move)
            if isinstance(move, Disturb):
                rank = self._rank_of_gate(move, view.upcoming, places[move.at], before.moves[-1])
                rank += 2 * (is_first and not self._shard.owns(key))
            else:
                rank = _rank_of_variant(move, moves[0], view)
            yield 2 * self._tries[key] + rank, move

    def _rank_of_gate(self, move: Disturb, gates: tuple[Gate, ...], place: int, last: Move) -> int:
        gate = gates[place]
        if gate.within:
            return 2
        if isinstance(last, Disturb) and last.do == "delay":
            # A slow save shows only if the call stops just before it lands, or just after.
            near = [one.label for one in gates[: place + 1] if not one.within][-2:]
            return 0 if last.at in near else 2
        if move.do in _HOLDS:
            previous = next(filter(can_race, reversed(gates[:place])), None)
            is_unraced = can_race(gate) and gate.label not in self._raced
            turns_one = (gate.label, True) in self._lacking
            turns_one |= previous is not None and (previous.label, False) in self._lacking
            return 0 if is_unraced or turns_one or gate.kind in ("chunk", "assignment") else 1
        if move.do == "delay":
            return 0 if gate.is_statement else 1
        return 0 if gate.writes or gate.kind in ("model", "request", "assignment") else 1


def _rank_of_variant(move: Move, plainest: Move, view: View) -> int:
    if isinstance(move, OtherThread):  # Only in one process can two threads share a client.
        return 2 * (move.worker not in (view.busy_workers or "A")) + (not view.busy_workers)
    if not isinstance(move, Start) or not isinstance(plainest, Start):
        return int(isinstance(move, Thaw))
    return 2 * (move.worker != plainest.worker) + (isinstance(move, Resume) and not move.by_id)


def _context(schedule: Schedule, length: int) -> Hashable:
    """The moves so far. Under another durability or kind of call they are much the same."""
    setup = schedule.setup
    app = (
        canonical([setup.program, setup.conversation])
        if setup.program or setup.conversation
        else ""
    )
    return hash((app, *(move.spelling for move in schedule.moves[:length])))


def _key(context: Hashable, move: Move) -> Hashable:
    return context, move.spelling
