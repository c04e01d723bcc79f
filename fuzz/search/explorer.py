"""Runs and judges schedules, and goes to the workers only for one that is new."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby

from thawline.fuzz.apps.signatures import without_names
from thawline.fuzz.driver.engine import Engine, Played
from thawline.fuzz.driver.lab import Lab
from thawline.fuzz.driver.run import Quirks
from thawline.fuzz.search.acquaintance import Acquaintance
from thawline.fuzz.search.first_runs import FirstRuns
from thawline.fuzz.search.paths import Paths, find_paths
from thawline.fuzz.search.plan import Known, Plan, built_in
from thawline.fuzz.targets.target import is_users
from thawline.models.anomalies import Finding, Signature
from thawline.models.history import CallEnded, Disturbed, EffectRan, Saved, Saving, TaskStarted
from thawline.models.judge import Judgement, judge
from thawline.models.moves import (
    Delete,
    Disturb,
    Fault,
    Gate,
    Move,
    Resume,
    Schedule,
    Setup,
    Thaw,
    View,
    running_call,
)
from thawline.models.values import canonical
from thawline.strategies.moves import Menu, Options

_NODES_MAX = 10_000  # About 20 MB.
_OPTIONS_KEPT_MAX = 200
_OTHER_THREADS = 3
_RESTS_ON_VALUES = frozenset(
    {"lost-effect", "unapproved-effect", "misrouted-answer", "state-mismatch", "unexpected-error"}
)


@dataclass(frozen=True)
class Verdict:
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
    trace: tuple[tuple[int, str], ...] = ()
    """Empty unless the explorer was asked to keep it."""
    is_repeat: bool = field(default=False, compare=False)
    """An earlier run had the same order of gates, and the same answers and findings."""


@dataclass
class _Node:
    verdict: Verdict | None = None
    children: dict[str, "_Node"] = field(default_factory=dict)


class Explorer:
    """Runs are deterministic, so a trie of move prefixes can stand in for them."""

    def __init__(self, lab: Lab, engine: Engine, plan: Plan) -> None:
        self.plan = plan
        self.runs = 0
        self.fingerprints: set[bytes] = set()
        self.programs: set[int] = set()
        self.unknowns: Counter[str] = Counter()
        self.on_run: Callable[[Played, Verdict], None] = lambda played, verdict: None
        self.lab = lab
        self.engine = engine
        self._root = _Node()
        self._nodes = 0
        self._keeps_traces = False
        self._options: dict[int, tuple[Verdict, Options]] = {}
        """By the verdict's id, which is its own for as long as it is kept here."""
        self._sights: set[int] = set()
        self._gates: dict[Gate, Gate] = {}
        self._known: tuple[object, Known] | None = None
        self._believed: set[Signature] = set()
        self.first_runs: FirstRuns | None = None
        """For a user's graph."""
        if is_users(plan.target.app):
            self.first_runs = engine.first_runs = engine.first_runs or FirstRuns(lab, engine, plan)

    def known(self, setup: Setup) -> Known:
        if self.first_runs:
            return self.first_runs.known(setup.conversation)
        if self._known is None or self._known[0] != setup.program:
            self._known = setup.program, built_in(self.plan.target, setup)
        return self._known[1]

    def paths(self, setup: Setup) -> Paths:
        known = self.known(setup)
        if isinstance(known, Acquaintance):
            return known.paths
        return find_paths(known.reference, known.inputs, known.answers)

    def fitted(self, setup: Setup) -> Setup:
        """With the other kind of call, if the app cannot take this one."""
        self.known(setup)
        works = self.engine.ready.async_ if setup.use_async else self.engine.ready.sync
        return setup if works else replace(setup, use_async=not setup.use_async)

    def options(self, verdict: Verdict) -> Options:
        if verdict.view is None:
            return {}
        setup, moves = verdict.schedule.setup, verdict.schedule.moves
        if id(verdict) not in self._options:
            if len(self._options) == _OPTIONS_KEPT_MAX:
                del self._options[next(iter(self._options))]
            menu = Menu(frozenset(self.plan.faults), self.known(setup).answers, setup.use_async)
            options = menu.options(verdict.view, moves[-1] if moves else None)
            if moves and moves[-1].do == "freeze" and "thaw" in options:
                # To thaw the call that was only just frozen is not to have frozen it.
                options["thaw"] = [m for m in options["thaw"] if m != Thaw(running_call(moves))]
            self._options[id(verdict)] = verdict, options
        return self._options[id(verdict)][1]

    def serial_calls(self, setup: Setup) -> int:
        """About how many calls it takes to get through all the inputs."""
        by_first_turn = len(self.visit(Schedule(setup)).ending) * len(self.known(setup).inputs)
        return max(by_first_turn, len(self.paths(setup).scripts[0]) if self.first_runs else 0)

    def is_cached(self, schedule: Schedule) -> bool:
        return self._node(schedule).verdict is not None

    def knows(self, schedule: Schedule) -> bool:
        """Whether `visit` would answer without a run."""
        return self.is_cached(schedule) or self._foresee(schedule) is not None

    def visit(self, schedule: Schedule) -> Verdict:
        self.lab.check()
        node = self._node(schedule)
        if node.verdict is None and not self._keeps_traces:
            node.verdict = self._foresee(schedule)
        if node.verdict is None:
            played, findings = self.run(schedule)
            node.verdict = self._remember(schedule.setup, played, findings)
            self.on_run(played, node.verdict)
        return node.verdict

    def _foresee(self, schedule: Schedule) -> Verdict | None:
        """The ending thaws the oldest call first, so to freeze that one last changes no order.

        A futile call stays futile here, unlike in a run. That only steers the search.
        """
        last = schedule.moves[-1] if schedule.moves else None
        if not (isinstance(last, Disturb) and last.do == "freeze"):
            return None
        plain = self._node(Schedule(schedule.setup, schedule.moves[:-1])).verdict
        if plain is None or not (plain.view and plain.view.if_frozen):
            return None
        if last.at not in idle_freezes(plain.view):
            return None
        return replace(
            plain,
            schedule=Schedule(schedule.setup, (*plain.schedule.moves, last)),
            ending=(Thaw(plain.view.if_frozen.thawable[0]), *plain.ending),
            view=plain.view.if_frozen,
        )

    def run(self, schedule: Schedule) -> tuple[Played, list[Finding]]:
        """On real workers, whatever the cache holds."""
        played, judgement = self._play_and_judge(schedule)
        if self.first_runs and (doubtful := self._doubtful(judgement) - self._believed):
            judgement = self._check_on_other_threads(schedule, played, doubtful) or judgement
        self.runs += 1
        self.fingerprints.add(played.fingerprint)
        self.unknowns.update(judgement.unknowns)
        findings = [f for f in judgement.findings if f.breaks(self.plan.contract)]
        if schedule.setup.program is None:
            return played, findings
        self.programs.add(hash(canonical(schedule.setup.program)))
        return played, without_names(findings)

    def _play_and_judge(self, schedule: Schedule) -> tuple[Played, Judgement]:
        known = self.known(schedule.setup)
        quirks = known.quirks if isinstance(known, Acquaintance) else Quirks()
        played = self.lab.call(partial(self.engine.play, schedule, known, self.plan.faults, quirks))
        judgement = self._judge(played, known)
        return played, _across_midnight(judgement) if schedule.setup.pause_before else judgement

    def _doubtful(self, judgement: Judgement) -> set[Signature]:
        return {
            finding.signature
            for finding in judgement.findings
            if finding.anomaly in _RESTS_ON_VALUES and finding.breaks(self.plan.contract)
        }

    def _check_on_other_threads(
        self, schedule: Schedule, played: Played, doubtful: set[Signature]
    ) -> Judgement | None:
        """What only one thread id shows may be how the app treats that id. If so, judge again."""
        known = self.known(schedule.setup)
        assert isinstance(known, Acquaintance)
        again = (self._play_and_judge(schedule)[1] for _ in range(_OTHER_THREADS))
        if all(doubtful <= self._doubtful(judgement) for judgement in again):
            self._believed |= doubtful
            return None
        self._judge(played, known)
        known.reference.refine_under(played.thread_id)
        return self._judge(played, known)

    def _judge(self, played: Played, known: Known) -> Judgement:
        """Before a user's graph is blamed, make sure that undisturbed runs of it agree."""
        if not isinstance(known, Acquaintance):
            return judge(played.history, known.reference)
        oracle = known.reference
        oracle.forget_consulted()
        while True:
            judgement = judge(played.history, oracle)
            in_doubt = any(finding.anomaly in _RESTS_ON_VALUES for finding in judgement.findings)
            if not (in_doubt and oracle.refine()):
                return judgement

    def keep_traces(self) -> None:
        self._keeps_traces = True
        self._forget()

    def forget_if_large(self) -> bool:
        if is_large := self._nodes > _NODES_MAX:
            self._forget_verdicts()
        return is_large

    def _forget(self) -> None:
        self._forget_verdicts()
        self._sights.clear()

    def _forget_verdicts(self) -> None:
        self._root, self._nodes = _Node(), 0
        self._gates.clear()

    def _remember(self, setup: Setup, played: Played, findings: list[Finding]) -> Verdict:
        """A run also settles each schedule that merely spells out part of its ending."""
        signatures = tuple(finding.signature for finding in findings)
        schedule = Schedule(setup, played.moves)
        futile = _futile_calls(played)
        outcome = _outcome(played, futile)
        first = Verdict(schedule, played.ending, signatures, played.needed, outcome, None, futile)
        answers = [r.answer for m in played.moves if isinstance(m, Resume) for r in m.replies]
        given = frozenset(map(canonical, answers))
        sight = hash((setup.spelling, played.fingerprint, outcome, signatures, given))
        trace = played.trace if self._keeps_traces else ()
        first = replace(first, trace=trace, is_repeat=sight in self._sights)
        self._sights.add(sight)
        for spelt, view in reversed(list(enumerate(played.views))):
            upcoming = tuple(map(self._gates.setdefault, view.upcoming, view.upcoming))
            first = replace(
                first,
                schedule=Schedule(setup, played.moves + played.ending[:spelt]),
                ending=played.ending[spelt:],
                view=view._replace(upcoming=upcoming),
            )
            node = self._node(first.schedule)
            node.verdict = node.verdict or first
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


def _across_midnight(judgement: Judgement) -> Judgement:
    """An app may count days, or let an offer lapse, and no undisturbed run shows that."""
    needs_reference = _RESTS_ON_VALUES | {"stuck-thread"}
    kept = tuple(one for one in judgement.findings if one.anomaly not in needs_reference)
    if kept == judgement.findings:
        return judgement
    return Judgement(kept, judgement.unknowns | {"the date changed, and values with it"})


def idle_freezes(view: View) -> list[str]:
    """The gates at which a last freeze changes no order, and the caller has heard nothing yet."""
    gates = view.upcoming
    kinds = [gate.kind for gate in gates]
    if view.if_frozen is None or "reply" not in kinds:
        return []
    end = kinds.index("chunk") if "chunk" in kinds else kinds.index("reply") + 1
    return [gate.label for gate in gates[:end]]


def _futile_calls(played: Played) -> frozenset[int]:
    events = played.history.events
    acted = {e.call for e in events if isinstance(e, TaskStarted | Saving | Disturbed)}
    acted |= {move.call for move in played.moves if isinstance(move, Delete)}
    return frozenset(e.call for e in events if isinstance(e, CallEnded)) - acted


def _outcome(played: Played, futile: frozenset[int]) -> int:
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
