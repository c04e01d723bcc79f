"""The opening: a finite list of schedules that reaches the floor, before any other search."""

import heapq
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from enum import IntEnum
from functools import partial

from thawline.fuzz.config.shard import Shard
from thawline.fuzz.coverage.graph import Coverage, Goal
from thawline.fuzz.search.cache import RunSummary
from thawline.fuzz.search.evaluator import GraphEvaluator
from thawline.fuzz.search.findings import Gravity
from thawline.fuzz.search.floor import Floor
from thawline.fuzz.search.goals import (
    ANY_EFFECT,
    answers_along,
    effect_race,
    question_race,
    races_along,
)
from thawline.fuzz.search.oracle.paths import moves_of, questions_of
from thawline.models.checks.branches import is_the_apps
from thawline.models.checks.facts import Facts
from thawline.models.faults import Fault
from thawline.models.gates import Gate
from thawline.models.moves import (
    Continue,
    Disturb,
    Expire,
    Move,
    OtherThread,
    Resume,
    Schedule,
    Setup,
    Skew,
    Start,
)
from thawline.models.reference import Reference, Script
from thawline.models.run import Run
from thawline.models.view import needs

_OTHER_ANSWERS_MAX = 8
_WRITES_RACED_MAX = 12
_NO_SECOND_CALL = "no second call can be sent; give the handlers a `proceed`, or --skip {}"


class _Rank(IntEnum):
    """A part of a split search takes its own races first, so that the parts' union is large."""

    OWN_APPROVED_RACE = 0
    OWN_RACE = 1
    PATH = 2
    OTHER_RACE = 3
    FAULT = 4
    BEYOND_THE_FLOOR = 5


class Opening:
    """Races each effect and question once, and fires each fault once."""

    def __init__(
        self,
        evaluator: GraphEvaluator,
        floor: Floor,
        coverage: Coverage,
        shard: Shard,
        faults: Sequence[Fault],
    ) -> None:
        self._evaluator = evaluator
        self._floor = floor
        self._tested = coverage.tested
        self._shard = shard
        self._faults = faults
        self._due: list[tuple[_Rank, int, Callable[[], object]]] = []
        self._numbers = itertools.count()
        self._planned: set[tuple[Goal, str]] = set()
        self._paths: list[Schedule] = []
        self.approved: set[str] = set()
        """The effects that follow an answer, with no model call in between."""
        self._asks = False

    def begin(self, setups: Sequence[Setup]) -> None:
        """`setups` has one for each conversation."""
        for setup in setups:
            reference = self._evaluator.model(setup).reference
            for script in self._evaluator.paths(setup).scripts:
                races = races_along(script, reference)
                self._asks |= bool(questions_of(script))
                for goal in sorted(races):
                    self._floor.want_race(goal)
                self._floor.expect(self._along(script, reference))
                path = Schedule(setup, moves_of(script))
                goals = races | answers_along(script) if self._paths else None
                self._add(_Rank.PATH, partial(self._walk, path, goals))
                self._paths.append(path)
        for fault in self._faults:
            self._add(_Rank.FAULT, partial(self._fire, fault))

    def _along(self, script: Script, reference: Reference) -> Iterator[Goal]:
        outcome = reference.outcome(script)
        yield from answers_along(script)
        for effect in outcome.effects:
            yield from (Goal("effect", effect.name), ANY_EFFECT)
        invariants = self._evaluator.runner.ready.traits.invariants
        yield from (Goal("invariant", name) for name in invariants if outcome.finished)

    def step(self) -> bool:
        """Take up one thing that is due. False if nothing is."""
        if not self._due:
            return False
        heapq.heappop(self._due)[2]()
        return True

    def may_yet_find(self) -> Gravity:
        """The gravest that what is due could still show. Lesser findings wait for it."""
        if not any(rank <= _Rank.PATH for rank, _, _ in self._due):
            return Gravity.NONE
        return Gravity.APPROVED_EFFECT if self._asks else Gravity.EFFECT

    def note(self, played: Run, setup: Setup) -> None:
        """Any undisturbed run may show an effect or a question that is still to be raced."""
        moves = played.moves + played.ending
        if played.needed or any(not isinstance(move, Start) for move in moves):
            return
        facts, setup = Facts(played.history), replace(setup, pause_before=0, variation=0)
        for call in facts.calls.values():
            if not call.ok:
                return
            before = Schedule(setup, moves[: call.number])
            gates = [g for n, g in played.trace if n == call.number and isinstance(g, Gate)]
            for place, gate in enumerate(gates):
                goal = effect_race(gate.name, call.started.turn)
                if (
                    gate.kind == "effect"
                    and call.started.answers
                    and all(one.kind != "model" for one in gates[:place])
                ):
                    self.approved.add(gate.name)
                if gate.kind == "effect" and self._is_first(goal, gate.task):
                    self._plan_effect(goal, before, gate.label, gates[place + 1 : place + 2])
                    self._plan_late_effect(before, gates[:place])
                    self._plan_checks(before, gates[:place], gate.label)
                self._plan_sharing(before, gate)
            for question, _ in call.started.answers:
                first_node = next((gate for gate in gates if gate.kind == "node"), None)
                if first_node and self._is_first(goal := question_race(question), ""):
                    self._plan_race(goal, before, first_node.label)
                    self._plan_expiry(before, first_node.label)
                    if "overlap" in self._faults:
                        disagree = partial(self._race_other_answers, before, first_node.label)
                        self._add(_Rank.BEYOND_THE_FLOOR, disagree)

    def _is_first(self, goal: Goal, task: str) -> bool:
        is_first = (goal, task) not in self._planned
        self._planned.add((goal, task))
        return is_first

    def _plan_effect(self, goal: Goal, before: Schedule, gate: str, following: list[Gate]) -> None:
        self._plan_race(goal, before, gate)
        self._plan_expiry(before, gate)
        if self._evaluator.first_runs is None:
            return
        # The repeat comes in another second, minute and day, which a key must not depend on.
        later = Schedule(replace(before.setup, pause_before=len(before.moves) + 1), before.moves)
        if "overlap" in self._faults:
            self._add(_Rank.BEYOND_THE_FLOOR, partial(self._race, later, gate))
        elif "crash" in self._faults and following:
            crashed = _then(later, Disturb("crash", following[0].label))
            self._add(_Rank.BEYOND_THE_FLOOR, partial(self._evaluator.visit, crashed))

    def _plan_sharing(self, before: Schedule, gate: Gate) -> None:
        """Before each effect and write, let another thread or a parallel task go first."""
        is_own_write = gate.is_statement and gate.writes and not gate.within
        is_own_write &= gate.of_store or is_the_apps(gate)
        if not (self._evaluator.first_runs and (is_own_write or gate.kind == "effect")):
            return
        if not self._is_first(
            Goal("fault", "sharing", repr(before.setup.conversation)), gate.label
        ):
            return
        if is_own_write and gate.contested:
            delayed = _then(before, Disturb("delay", gate.label))
            self._add(_Rank.BEYOND_THE_FLOOR, partial(self._evaluator.visit, delayed))
        if "other-thread" in self._faults:
            self._add(_Rank.BEYOND_THE_FLOOR, partial(self._race_other_thread, before, gate.label))

    def _race_other_thread(self, before: Schedule, gate: str) -> None:
        """In the same process, where the two may share a client too."""
        first, calls = len(before.moves) + 1, len(self._evaluator.paths(before.setup).scripts[0])
        others = (OtherThread(first + number, "A") for number in range(calls))
        self._evaluator.visit(_then(before, Disturb("freeze", gate), *others))

    def _plan_expiry(self, before: Schedule, gate: str) -> None:
        """The same race, once a lock with a time limit no longer keeps the second call out."""
        if {"overlap", "lease-expiry"} <= set(self._faults):
            self._add(_Rank.BEYOND_THE_FLOOR, partial(self._race, before, gate, [Expire()]))

    def _plan_late_effect(self, before: Schedule, earlier: list[Gate]) -> None:
        """Once the node that set an effect off is saved, a second call no longer runs it."""
        nodes = [place for place, gate in enumerate(earlier) if gate.kind == "node"]
        if (
            nodes
            and "overlap" in self._faults
            and any(g.kind == "reply" or g.name == "put" for g in earlier[nodes[-1] :])
        ):
            self._add(_Rank.OTHER_RACE, partial(self._race, before, earlier[nodes[-1]].label))

    def _plan_checks(self, before: Schedule, earlier: list[Gate], effect: str) -> None:
        """An app's own write may follow a check. Let a second call pass that check too."""
        writes = [gate for gate in earlier if gate.is_statement and gate.writes and not gate.within]
        for write in (
            writes[:_WRITES_RACED_MAX]
            if "overlap" in self._faults and self._evaluator.first_runs
            else ()
        ):
            # Were the second call to finish, the first would find nothing left to do.
            race = partial(self._race, before, write.label, then=[Disturb("freeze", effect)])
            self._add(_Rank.BEYOND_THE_FLOOR, race)

    def _plan_race(self, goal: Goal, before: Schedule, gate: str) -> None:
        def race() -> None:
            if goal not in self._tested:
                if not self._race(before, gate):
                    why = _NO_SECOND_CALL.format(goal.name)
                    self._floor.want(goal, f"it was not raced in {goal.place}, since {why}")
            elif goal.kind == "effect":  # Another node has it too.
                self._add(_Rank.BEYOND_THE_FLOOR, partial(self._race, before, gate))

        self._floor.want_race(goal)
        if "overlap" in self._faults:
            is_own = len(self._planned) % self._shard.count == self._shard.index
            own = _Rank.OWN_APPROVED_RACE if goal.name in self.approved else _Rank.OWN_RACE
            self._add(own if is_own else _Rank.OTHER_RACE, race)

    def _race(
        self, before: Schedule, gate: str, meanwhile: Sequence[Move] = (), then: Sequence[Move] = ()
    ) -> bool:
        """The plainest race of all: hold a call, and make it again. False if no call can be."""
        held, last = _then(before, Disturb("freeze", gate), *meanwhile), before.moves[-1]
        call = len(before.moves) + 1
        again = replace(last, call=call, worker="B") if isinstance(last, Resume) else None
        summary = self._evaluator.visit(_then(held, again or Continue(call, "B"), *then))
        if "overlap" in summary.needed:
            return True
        options = self._evaluator.options(summary)
        others = [options[rule][0] for rule in ("resume", "continue", "invoke") if rule in options]
        return bool(others) and bool(self._evaluator.visit(_then(held, others[0], *then)))

    def _race_other_answers(self, before: Schedule, gate: str) -> None:
        """Callers who disagree send one step down two routes, which equal answers never do."""
        held, last = _then(before, Disturb("freeze", gate)), before.moves[-1]
        if not isinstance(last, Resume):
            return
        others = [
            move
            for move in self._evaluator.options(self._evaluator.visit(held)).get("resume", [])
            if isinstance(move, Resume)
            and (move.worker, move.by_id) == ("B", last.by_id)
            and move.replies != last.replies
        ]
        for move in others[:_OTHER_ANSWERS_MAX]:
            self._add(_Rank.BEYOND_THE_FLOOR, partial(self._evaluator.visit, _then(held, move)))

    def _walk(self, path: Schedule, goals: set[Goal] | None) -> None:
        """One that adds nothing to the floor can wait."""
        is_known = goals is not None and all(
            goal in self._tested or any(goal == planned for planned, _ in self._planned)
            for goal in goals
        )
        if is_known:
            self._add(_Rank.BEYOND_THE_FLOOR, partial(self._evaluator.visit, path))
        else:
            self._evaluator.visit(path)

    def _fire(self, fault: Fault) -> None:
        goal = Goal("fault", fault)
        for schedule in self._needing(fault) if goal not in self._tested else ():
            self._evaluator.visit(schedule)
            if goal in self._tested:
                return
        if fault == "overlap":  # The search would then be of nothing that the user asked for.
            self._floor.want(goal, _NO_SECOND_CALL.format(fault))
        else:
            self._floor.want(goal, "it fits no gate of this app", is_gap=False)

    def _needing(self, fault: Fault) -> Iterator[Schedule]:
        for path in self._paths:
            for length in reversed(range(len(path.moves) + 1)):
                here = self._evaluator.visit(Schedule(path.setup, path.moves[:length]))
                if fault in ("overlap", "lease-expiry", "other-thread"):
                    if not (freeze := self._option(here, None)):
                        continue
                    here = self._evaluator.visit(_then(here.schedule, freeze))
                if move := self._option(here, fault):
                    rest = path.moves[length:] if isinstance(move, Skew) else ()
                    yield _then(here.schedule, move, *rest)

    def _option(self, here: RunSummary, fault: Fault | None) -> Move | None:
        """A move that needs `fault`, or else a freeze. Faults bite hardest just after an effect."""
        options, view = self._evaluator.options(here), here.view
        if view is None:
            return None
        moves = options.get("freeze", [])
        if fault:
            moves = [m for ms in options.values() for m in ms if fault in (needs(m, view) or ())]
        kinds = [gate.kind for gate in view.upcoming]
        start = next((kinds.index(kind) + 1 for kind in ("effect", "node") if kind in kinds), 0)
        later = {gate.label for gate in view.upcoming[start:]}
        return min(moves, key=lambda move: getattr(move, "at", None) not in later, default=None)

    def _add(self, rank: _Rank, work: Callable[[], object]) -> None:
        heapq.heappush(self._due, (rank, next(self._numbers), work))


def _then(schedule: Schedule, *moves: Move) -> Schedule:
    return Schedule(schedule.setup, (*schedule.moves, *moves))
