"""What each departure from the serial run costs the sweep. Only the order of the sums matters."""

from thawline.fuzz.search.cache import RunSummary
from thawline.models.gates import STATEMENT_KINDS
from thawline.models.moves import Disturb, Expire, Move, Resume, Start, calls_in
from thawline.models.view import View

DEPARTURE = 1.0
FOLLOW_UP = 0.15  # A freeze is pointless until something races the frozen call.
VARIANT = 0.5
RERUN = 1.0
_GATE_COSTS = {"effect": 0.0, "model": 0.0, "chunk": 0.2, **dict.fromkeys(STATEMENT_KINDS, 0.2)}
_SAVE = 0.1
_DULL_GATE = 0.5
_DELAY = 0.1
_INSIDE_SAVER = 1.0
_SURPLUS_CALL = 1.5  # Each one makes the run longer, and nearly always gives a new outcome.
_SURPLUS_CALL_MIN = 0.75
_REPEAT = 1.5  # What can follow a repeat can mostly follow the run that it repeats.
_NEW_OUTCOME_DISCOUNT = 0.4


class Costs:
    """Learns from each run: what was new makes its successors cheaper, and a repeat dearer."""

    def __init__(self) -> None:
        self.serial_calls = 0
        self._outcomes: set[int] = set()

    def of(
        self, move: Move, first_of_its_rule: Move, before: tuple[Move, ...], view: View
    ) -> float:
        if _exploits_delay(move, before, view):
            return FOLLOW_UP
        cost = _cost(move, first_of_its_rule, view, before[-1:])
        cost += DEPARTURE * (isinstance(move, Expire) and move in before)
        cost += _SURPLUS_CALL * (isinstance(move, Start) and calls_in(before) > self.serial_calls)
        return cost

    def after(self, summary: RunSummary, cost: float) -> float:
        """The cost from which the successors of a run start."""
        moves = summary.schedule.moves
        last = moves[-1] if moves else None
        if isinstance(last, Start) or (isinstance(last, Disturb) and last.do == "delay"):
            cost += _REPEAT * summary.is_repeat
        if summary.outcome not in self._outcomes:
            self._outcomes.add(summary.outcome)
            # Never below what its depth costs, or one path could run away with the search.
            floor = DEPARTURE * sum(isinstance(move, Disturb) for move in moves)
            floor += _SURPLUS_CALL_MIN * max(0, calls_in(moves) - self.serial_calls - 1)
            cost = max(min(cost, floor), cost - _NEW_OUTCOME_DISCOUNT)
        if isinstance(last, Start) and last.call in summary.futile:
            cost += DEPARTURE  # What can follow it could have come in its place.
        return cost


def _exploits_delay(move: Move, before: tuple[Move, ...], view: View) -> bool:
    """A slow save shows only if the call stops just before it lands, or just after."""
    last = before[-1] if before else None
    if not (isinstance(last, Disturb) and isinstance(move, Disturb)):
        return False
    if last.do != "delay" or move.do == "delay":
        return False
    labels = [gate.label for gate in view.upcoming if not gate.is_statement]
    return last.at in labels and move.at in labels[labels.index(last.at) :][:2]


def _cost(move: Move, first_of_its_rule: Move, view: View, before: tuple[Move, ...]) -> float:
    if isinstance(move, Disturb):
        gate = view.gate(move)
        cost = _INSIDE_SAVER if gate.within else _GATE_COSTS.get(gate.kind, _DULL_GATE)
        if gate.kind == "saver" and gate.writes:
            cost = _SAVE
        if move.at == view.upcoming[0].label and view.busy_workers:
            cost += DEPARTURE  # To hold a racing call at its first gate is to make it later.
        return DEPARTURE + cost + _DELAY * (move.do == "delay")
    follows_up = isinstance(move, Start | Expire) and len(view.busy_workers) == 1
    cost = FOLLOW_UP if follows_up and view.thawable else DEPARTURE
    if isinstance(move, Start) and follows_up and any(isinstance(last, Start) for last in before):
        cost += VARIANT  # The frozen call has been raced once already.
    if isinstance(move, Start) and isinstance(first_of_its_rule, Start):
        cost += DEPARTURE * (move.worker != first_of_its_rule.worker)
    if isinstance(move, Resume) and isinstance(first_of_its_rule, Resume):
        cost = cost if view.busy_workers or move.worker != first_of_its_rule.worker else 0.0
        cost += VARIANT * ((not move.by_id) + (move.replies != first_of_its_rule.replies))
    return max(cost, FOLLOW_UP)
