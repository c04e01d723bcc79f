"""What the state machine's draws lean toward: short schedules, and races that lack an order.

A schedule's rank says how far it lies from an undisturbed run. A move is promising if it leads to
an untried schedule of a low rank.
"""

from bisect import bisect
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from thawline.fuzz.config.shard import Shard
from thawline.fuzz.search.cache import RunSummary
from thawline.models.checks.branches import is_the_apps
from thawline.models.gates import Gate
from thawline.models.moves import Disturb, Move, OtherThread, Resume, Schedule, Start, Thaw, Update
from thawline.models.races import Race, can_race
from thawline.models.values import canonical
from thawline.models.view import View

EXHAUSTED = 10**6
"""The rank of a move after which everything has been tried."""

_HOLDS = ("freeze", "suspend")
# These change little until another move follows, so the two count as one.
_OPENERS = (*_HOLDS, "delay", "expire", "skew", "partition", "bare resume")
_AFTER_NO_NEWS = 2
_DULL_TRIES = (3, 12)
"""With each of these counts of tries that showed no new outcome, a kind of schedule ranks lower."""


@dataclass(frozen=True)
class Place:
    """A schedule that an example has reached, or could."""

    key: int
    rank: int
    kinds: tuple[str, ...] = ()
    """Of its moves that depart from an undisturbed run."""

    @property
    def awaits_follower(self) -> bool:
        return bool(self.kinds) and self.kinds[-1] in _OPENERS


class Option(NamedTuple):
    move: Move
    place: Place


def key_of(schedule: Schedule) -> int:
    """Without the variation and the pause, which an example draws at its last move."""
    setup = schedule.setup
    key = hash((setup.durability, setup.use_async, canonical([setup.program, setup.conversation])))
    for move in schedule.moves:
        key = hash((key, move.spelling))
    return key


class Guidance:
    """Ranks the open moves.

    What it learns counts only from the next `update`. Hypothesis needs the same draws to give the
    same moves throughout a batch.
    """

    def __init__(self, shard: Shard) -> None:
        self._shard = shard
        self._orders: dict[Race, set[bool]] = {}
        self._raced: set[str] = set()
        self._lacking: set[tuple[str, bool]] = set()
        """A label, and whether a rival has yet to come before it, or else after it."""
        self._outcomes: set[int] = set()
        self._is_dull: dict[int, bool] = {}
        """By key: an earlier run had the same outcome."""
        self._dull_tries: Counter[tuple[str, ...]] = Counter()
        self._ahead: dict[int, int] = {}
        """For each tried place, by how much the best untried one beyond it ranks higher."""
        self._visits: dict[int, tuple[int, Place, list[Option]]] = {}

    def note_race(self, race: Race, is_reversed: bool) -> bool:
        """Whether this order of it is new."""
        orders = self._orders.setdefault(race, set())
        is_new = is_reversed not in orders
        orders.add(is_reversed)
        return is_new

    def note_run(self, summary: RunSummary) -> None:
        if not summary.schedule.setup.pause_before:
            self._is_dull.setdefault(key_of(summary.schedule), summary.outcome in self._outcomes)
            self._outcomes.add(summary.outcome)

    def visit(self, place: Place, summary: RunSummary, rules: Iterable[list[Move]]) -> list[Option]:
        """Note that an example got here, and give the places to which it may go on."""
        is_dull = self._is_dull.setdefault(place.key, False)
        is_dull &= bool(place.kinds) and not place.awaits_follower
        options = [
            option
            for moves in rules
            for option in self._options(place, summary, moves, _AFTER_NO_NEWS * is_dull)
        ]
        if not summary.schedule.setup.pause_before:  # Such a run is not judged by its values.
            self._visits[place.key] = len(summary.schedule.moves), place, options
        return options

    def is_first_of_its_kind(self, place: Place) -> bool:
        return self.is_untried(place) and not self._dull_tries[place.kinds]

    def is_untried(self, place: Place) -> bool:
        return place.key not in self._ahead

    def promise(self, place: Place) -> int:
        """The rank of the best untried schedule that is this one, or begins with it."""
        if (ahead := self._ahead.get(place.key)) is None:
            ahead = bisect(_DULL_TRIES, self._dull_tries[place.kinds])
        return min(place.rank + ahead, EXHAUSTED)

    def update(self) -> bool:
        """Whether a place has been reached for the first time since the last update."""
        visits, self._visits, known = self._visits, {}, len(self._ahead)
        for _, place, options in sorted(visits.values(), key=lambda visit: -visit[0]):
            if place.key not in self._ahead and place.kinds and place.kinds[-1] not in _HOLDS:
                self._dull_tries[place.kinds] += self._is_dull[place.key]
            best = min((self.promise(one.place) for one in options), default=EXHAUSTED)
            self._ahead[place.key] = best if best == EXHAUSTED else best - place.rank
        self._raced = {race.earlier for race in self._orders}
        self._lacking = {
            (race.earlier, False in orders)
            for race, orders in self._orders.items()
            if len(orders) == 1
        }
        return len(self._ahead) > known

    def _options(
        self, place: Place, summary: RunSummary, moves: list[Move], extra: int
    ) -> Iterator[Option]:
        """`moves` are those of one rule, the plainest first."""
        view, before = summary.view, summary.schedule.moves
        assert view is not None
        places = {gate.label: at for at, gate in enumerate(view.upcoming)}
        for move in moves:
            key = hash((place.key, move.spelling))
            kind = _kind(move, view, before)
            rank = place.rank + extra + (kind in _OPENERS or not place.awaits_follower)
            if isinstance(move, Disturb):
                rank += self._rank_of_gate(move, view.upcoming, places[move.at], before[-1])
                rank += 2 * (not place.kinds and not self._shard.owns(move.spelling))
            else:
                rank += _rank_of_variant(move, moves[0], view)
            opener = place.kinds[-1] if place.kinds else ""
            rank += 2 * (opener == "delay" and not isinstance(move, Disturb))
            # LangGraph keeps a bare answer, which matters only to the next call that goes on.
            rank += 2 * (
                opener == "bare resume" and move.do not in ("resume", "continue", "resend")
            )
            is_routine = not place.kinds and (move,) == summary.ending[:1]
            yield Option(move, Place(key, rank, () if is_routine else (*place.kinds, kind)))

    def _rank_of_gate(self, move: Disturb, gates: tuple[Gate, ...], place: int, last: Move) -> int:
        gate = gates[place]
        if gate.within:
            return 2 + (move.do in _HOLDS)
        if isinstance(last, Disturb) and last.do == "delay":
            # A slow save shows only if the call stops just before it lands, or just after.
            labels = [one.label for one in gates[: place + 1] if not one.within][-2:]
            return 0 if last.at in labels and move.do != "delay" else 2
        if gate.kind == "assignment":  # Only those in the app's own tasks have a task.
            return (not gate.task) + (gate.occurrence > 1)
        if move.do in _HOLDS:
            previous = next(filter(can_race, reversed(gates[:place])), None)
            is_unraced = can_race(gate) and gate.label not in self._raced
            turns_one = (gate.label, True) in self._lacking
            turns_one |= previous is not None and (previous.label, False) in self._lacking
            takes_answer = isinstance(last, Resume) and gate.kind == "node"
            takes_answer &= all(one.kind != "node" for one in gates[:place])
            is_lacking = is_unraced or turns_one or gate.kind == "chunk"
            # An app's own write may be the second half of a check and a change.
            is_own_write = gate.writes and (gate.of_store or is_the_apps(gate))
            return 0 if is_own_write or takes_answer else 1 if is_lacking else 2
        if move.do == "delay":
            return 0 if gate.is_statement else 1 + (not gate.writes)
        # A fault bites hardest at a call to the outside, or between that and the next save.
        near = [one for one in gates[: place + 1] if not one.within][-2:]
        is_near = gate.kind in ("model", "request") or any(one.kind == "effect" for one in near)
        return 0 if is_near else 1 if gate.writes else 2


def _kind(move: Move, view: View, before: tuple[Move, ...]) -> str:
    if not isinstance(move, Resume):
        return move.do
    if not view.busy_workers:
        return "resume" if move.by_id else "bare resume"
    is_same = any(isinstance(one, Resume) and one.replies == move.replies for one in before)
    return "same answer" if is_same else "other answer"


def _rank_of_variant(move: Move, plainest: Move, view: View) -> int:
    if isinstance(move, OtherThread):  # Only in one process can two threads share a client.
        return 2 * (move.worker not in (view.busy_workers or "A")) + (not view.busy_workers)
    if not isinstance(move, Start) or not isinstance(plainest, Start):
        return int(isinstance(move, Thaw))
    is_bare_rival = isinstance(move, Resume) and not move.by_id and bool(view.busy_workers)
    is_in_the_past = isinstance(move, Update) and move.checkpoint is not None
    is_odd_bare = (
        isinstance(move, Resume)
        and not move.by_id
        and move.replies != getattr(plainest, "replies", ())
    )
    return 2 * (move.worker != plainest.worker) + (is_bare_rival or is_odd_bare) + is_in_the_past
