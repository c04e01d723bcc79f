"""What is kept of each run, so that no schedule is run twice."""

from dataclasses import dataclass, field, replace
from itertools import groupby

from thawline.models.anomalies import Finding, Signature
from thawline.models.faults import Fault
from thawline.models.gates import Gate
from thawline.models.history import CallEnded, Disturbed, EffectRan, Saved, Saving, TaskStarted
from thawline.models.moves import Delete, Disturb, Move, Schedule, Thaw
from thawline.models.run import Run, Trace
from thawline.models.view import View

_NODES_MAX = 10_000  # About 20 MB.


@dataclass(frozen=True)
class RunSummary:
    """What is kept of a run."""

    schedule: Schedule
    """With only the moves that applied."""
    ending: tuple[Move, ...]
    signatures: tuple[Signature, ...]
    """Those that the contract counts."""
    needed: frozenset[Fault]
    outcome: int
    """Equal for runs whose calls ended alike, with the same effects and saves."""
    view: View | None
    futile: frozenset[int] = frozenset()
    """The calls that ran no task and saved nothing, as when a guard refuses them."""
    disturbed: tuple[Gate, ...] = ()
    """Where each `Disturb` of the schedule struck, without `contested`, which a hold changes."""
    repeats_key_in: int = 0
    """The first call that sent an idempotency key which an earlier call had sent, if any."""
    trace: Trace = ()
    """Empty unless the cache was asked to keep it."""
    starts: dict[int, int] = field(default_factory=dict)
    """How long the trace was when each call started."""


@dataclass
class _Node:
    summary: RunSummary | None = None
    children: dict[str, "_Node"] = field(default_factory=dict)


class RunCache:
    """Runs are deterministic, so a trie of move prefixes can stand in for them."""

    def __init__(self) -> None:
        self._root = _Node()
        self._nodes = 0
        self._keeps_traces = False
        self._foresees = True
        self._gates: dict[Gate, Gate] = {}
        self._steps: dict[tuple[int, Gate | str], tuple[int, Gate | str]] = {}
        """One object for all equal gates, and for all equal steps of traces, to save memory."""

    def holds(self, schedule: Schedule) -> bool:
        return self._node(schedule).summary is not None

    def get(self, schedule: Schedule) -> RunSummary | None:
        """None if it takes a run."""
        node = self._node(schedule)
        if node.summary is None and self._foresees:
            node.summary = self._foresee(schedule)
        return node.summary

    def knows(self, schedule: Schedule) -> bool:
        return self.holds(schedule) or self._foresee(schedule) is not None

    def _foresee(self, schedule: Schedule) -> RunSummary | None:
        """The ending thaws the oldest call first, so to freeze that one last changes no order.

        A futile call stays futile here, unlike in a run. That only steers the search.
        """
        last = schedule.moves[-1] if schedule.moves else None
        if not (isinstance(last, Disturb) and last.do == "freeze"):
            return None
        plain = self._node(Schedule(schedule.setup, schedule.moves[:-1])).summary
        if plain is None or not (plain.view and plain.view.if_frozen):
            return None
        if last.at not in idle_freezes(plain.view):
            return None
        return replace(
            plain,
            schedule=Schedule(schedule.setup, (*plain.schedule.moves, last)),
            ending=(Thaw(plain.view.if_frozen.thawable[0]), *plain.ending),
            view=plain.view.if_frozen,
            disturbed=(*plain.disturbed, plain.view.gate(last).bare),
        )

    def keep_traces(self, foresees: bool = True) -> None:
        self._keeps_traces, self._foresees = True, foresees
        self._forget()

    def forget_if_large(self) -> bool:
        if is_large := self._nodes > _NODES_MAX:
            self._forget()
        return is_large

    def add(self, asked: Schedule, played: Run, findings: list[Finding]) -> RunSummary:
        """A run also settles each schedule that merely spells out part of its ending."""
        setup, signatures = asked.setup, tuple(finding.signature for finding in findings)
        schedule = Schedule(setup, played.moves)
        futile = _futile_calls(played)
        outcome = _outcome(played, futile)
        first = RunSummary(
            schedule, played.ending, signatures, played.needed, outcome, None, futile
        )
        trace = played.trace if self._keeps_traces else ()
        trace = tuple(map(self._steps.setdefault, trace, trace))
        struck = (one.gate for one in played.history.events if isinstance(one, Disturbed))
        disturbed = tuple(gate.bare for gate in struck)
        first = replace(first, disturbed=disturbed, trace=trace, starts=played.starts)
        first = replace(first, repeats_key_in=_first_to_repeat_a_key(played))
        for spelt, view in reversed(list(enumerate(played.views))):
            upcoming = tuple(map(self._gates.setdefault, view.upcoming, view.upcoming))
            first = replace(
                first,
                schedule=Schedule(setup, played.moves + played.ending[:spelt]),
                ending=played.ending[spelt:],
                view=view._replace(upcoming=upcoming),
            )
            node = self._node(first.schedule)
            node.summary = node.summary or first
        self._node(asked).summary = first
        return first

    def _node(self, schedule: Schedule) -> _Node:
        node = self._root
        for part in (schedule.setup, *schedule.moves):
            key = part.spelling
            if key not in node.children:
                node.children[key] = _Node()
                self._nodes += 1
            node = node.children[key]
        return node

    def _forget(self) -> None:
        self._root, self._nodes = _Node(), 0
        self._gates.clear()
        self._steps.clear()


def idle_freezes(view: View) -> list[str]:
    """The gates at which a last freeze changes no order, and the caller has heard nothing yet."""
    gates = view.upcoming
    kinds = [gate.kind for gate in gates]
    if view.if_frozen is None or "reply" not in kinds:
        return []
    end = kinds.index("chunk") if "chunk" in kinds else kinds.index("reply") + 1
    return [gate.label for gate in gates[:end]]


def _first_to_repeat_a_key(played: Run) -> int:
    senders: dict[str, int] = {}
    for event in played.history.events:
        if not (isinstance(event, EffectRan) and event.key):
            continue
        if (first := senders.setdefault(event.key, event.call)) != event.call:
            return max(first, event.call)
    return 0


def _futile_calls(played: Run) -> frozenset[int]:
    events = played.history.events
    acted = {e.call for e in events if isinstance(e, TaskStarted | Saving | Disturbed)}
    acted |= {move.call for move in played.moves if isinstance(move, Delete)}
    return frozenset(e.call for e in events if isinstance(e, CallEnded)) - acted


def _outcome(played: Run, futile: frozenset[int]) -> int:
    """Futile calls are left out, or each further refusal would look like a discovery."""
    marks: list[object] = []
    for event in played.history.events:
        if not isinstance(event, CallEnded | EffectRan | Saved) or event.call in futile:
            continue
        call = event.call - sum(other < event.call for other in futile)
        if isinstance(event, CallEnded):
            marks.append((call, event.status, len(event.pending)))
        elif isinstance(event, EffectRan):
            marks.append((call, event.effect.name))
        else:
            marks.append((call, "saved"))
    return hash(tuple(mark for mark, _ in groupby(marks)))
