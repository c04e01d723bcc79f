"""The outcomes that the model allows: those of the accepted calls, in some serial order."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from thawline.models.checks.facts import Call, Facts
from thawline.models.checks.orders import Decision, Legal, SerialOrders
from thawline.models.faults import DISTURBANCE_NEEDS
from thawline.models.history import Disturbed, Loaded, Moved, TaskStarted
from thawline.models.moves import Start
from thawline.models.reference import (
    Alternative,
    Reference,
    Task,
    Verbatim,
)
from thawline.models.values import canonical

CUT_SHORT = "new input cut a run short"
_CAUGHT = "the app caught an injected error, and no undisturbed run could be made to"


class LegalOutcomes:
    """The states of the reference, and then those of its alternatives, which cost runs."""

    def __init__(
        self, facts: Facts, reference: Reference, alternatives: Sequence[Alternative] = ()
    ) -> None:
        self._facts = facts
        self._plain = SerialOrders(facts, reference)
        self.alternatives = [
            (one, SerialOrders(facts, one.reference)) for one in alternatives if not one.is_verbatim
        ]
        self._verbatim = next((one.reference for one in alternatives if one.is_verbatim), None)

    @cached_property
    def is_verbatim(self) -> bool:
        """The run made an edit that no model foresees, and is compared with the same calls."""
        facts = self._facts
        has_faults = any(DISTURBANCE_NEEDS[one.how] for _, one in facts.each(Disturbed))
        return bool(self._verbatim and self._edit and facts.is_orderly and not has_faults)

    @cached_property
    def unknowable(self) -> str | None:
        """Why the model cannot say what values are right in this history, if it cannot."""
        return None if self.is_verbatim else self._edit or self._caught() or self._cut_short()

    @cached_property
    def _edit(self) -> str | None:
        for edit in self._facts.edits:
            if edit.started.kind == "update":
                return "update_state met another fault"
            if edit.started.pinned and edit.started.pinned[0]:
                return "a run from inside a subgraph met another fault"
            if edit.started.kind == "delete" and not self._facts.alone(edit):
                return "the thread was deleted in mid-run"
        return None

    def _caught(self) -> str | None:
        facts = self._facts
        covered = {at for one, _ in self.alternatives for at in one.faults}
        if covered and not facts.handleable.keys() <= covered:
            return "the app met more errors than undisturbed runs are made with"
        survived = {at: one for at, one in facts.handleable.items() if facts.calls[one.call].ok}
        for alternative, orders in self.alternatives if survived else ():
            if alternative.faults == survived.keys():
                served = orders.as_served(len(facts.history.events))
                return None if served and served.outcome.faults_met == len(survived) else _CAUGHT
        for index, fault in survived.items():
            starts = [(at, e.task) for at, e in facts.each(TaskStarted) if e.call == fault.call]
            begun = {task for at, task in starts if at < index}
            is_retried = any(task in begun for at, task in starts if at > index)
            if self.alternatives or (fault.how == "fail" and not is_retried):
                return _CAUGHT
        return None

    def _cut_short(self) -> str | None:
        facts = self._facts
        at_rest = {
            facts.last_checkpoints.get(number) for number, call in facts.calls.items() if call.ok
        }
        last_loads = {event.call: event.checkpoint for _, event in facts.each(Loaded)}
        for number, checkpoint in last_loads.items():
            call = facts.calls[number]
            if call.started.kind != "invoke" or checkpoint is None or checkpoint in at_rest:
                continue
            # A guard may first finish the earlier turn itself.
            if facts.writers.get(("", checkpoint)) is not call:
                return CUT_SHORT
        return None

    def before(self, index: int) -> Iterator[Legal]:
        """Every state at rest that the calls started before this event could lead to."""
        if self.is_verbatim:
            yield from self._verbatim_before(index)
        yield from self._plain.before(index)
        for _, orders in self.alternatives:
            yield from orders.before(index)

    def _verbatim_before(self, index: int) -> Iterator[Legal]:
        """The latest first."""
        assert self._verbatim is not None
        starts = [(at, e.move) for at, e in self._facts.each(Moved) if isinstance(e.move, Start)]
        whole = tuple(Verbatim(move) for _, move in starts)
        self._verbatim.outcome(whole)  # One run then serves all the shorter scripts.
        for length in range(sum(at < index for at, _ in starts), 0, -1):
            yield Legal(whole[:length], self._verbatim.outcome(whole[:length]), (), frozenset())

    def settled_by(self, index: int, since: int | None = None) -> Iterator[Legal]:
        """Those that also keep what was settled: whatever a lone, successful call did.

        A call counts if it ended before `since`, or is the one that ends at `index`.
        """
        facts = self._facts
        if self.is_verbatim:
            yield next(self.before(index))
            return
        turns: set[int] = set()
        decisions: set[Decision] = set()
        contested: set[tuple[Task, int]] = set()
        limit = index if since is None else since
        # Once a write is lost or set aside, that is the finding, and nothing stays settled.
        for call in facts.calls.values() if not (facts.buried or facts.edits) else ():
            if call.accepted and call.start < index:
                if self._settles(call, limit, index):
                    if call.started.kind == "invoke":
                        turns.add(call.started.turn)
                    decisions |= {
                        (question.task, question.position, canonical(answer))
                        for question, answer in call.started.answers
                        if (question.task, question.position) not in contested
                    }
                contested |= {(q.task, q.position) for q, _ in call.started.answers}
        unordered = _unordered(decisions)
        for legal in self.before(index):
            if turns <= set(legal.turns) and (
                not unordered or unordered <= _unordered(legal.decisions)
            ):
                yield legal

    def _settles(self, call: Call, limit: int, index: int) -> bool:
        return call.ok and self._facts.alone(call) and (call.end < limit or call.end == index)


def _unordered(decisions: Iterable[Decision]) -> Counter[tuple[Task, str]]:
    """Positions may be traded, but two questions that got the same answer are still two."""
    return Counter((task, answer) for task, _, answer in decisions)
