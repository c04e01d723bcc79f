"""The runs from which the state machine may go on, because they showed something new."""

from heapq import nsmallest

from thawline.fuzz.search.explorer import Verdict
from thawline.models.moves import Schedule, calls_in

_KEPT_MAX = 400
_OFFERED_MAX = 60


class Leads:
    """A run is new if its effects, saves and endings came in an order that no other run had."""

    def __init__(self) -> None:
        self._by_outcome: dict[int, Schedule] = {}

    def note(self, verdict: Verdict) -> None:
        schedule = verdict.schedule
        if schedule.moves and not verdict.signatures:
            self._by_outcome.setdefault(verdict.outcome, schedule)
            if len(self._by_outcome) > _KEPT_MAX:
                del self._by_outcome[next(iter(self._by_outcome))]

    def simplest(self) -> list[Schedule]:
        """Of the latest ones. The first is where Hypothesis shrinks to."""
        leads = self._by_outcome.values()
        return nsmallest(_OFFERED_MAX, leads, lambda lead: (calls_in(lead.moves), len(lead.moves)))
