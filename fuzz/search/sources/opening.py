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
from thawline.models.checks.facts import Facts
from thawline.models.faults import Fault
from thawline.models.gates import Gate
from thawline.models.moves import (
    Continue,
    Disturb,
    Invoke,
    Move,
    Resume,
    Schedule,
    Setup,
    Skew,
    Start,
)
from thawline.models.reference import Reference, Script
from thawline.models.run import Run
from thawline.models.view import needs

_NO_SECOND_CALL = "no second call can be sent; give the handlers a `proceed`, or --skip {}"


class _Rank(IntEnum):
    """A part of a split search takes its own races first, so that the parts' union is large."""

    OWN_APPROVED_RACE = 0
    OWN_RACE = 1
    PATH = 2
    OTHER_RACE = 3
    FAULT = 4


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
        self._planned: set[Goal] = set()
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
                goals = races | answers_along(script)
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
                if gate.kind == "effect" and self._is_first(goal):
                    self._plan_race(goal, before, gate.label)
            first_node = next((gate for gate in gates if gate.kind == "node"), None)
            for question, _ in call.started.answers:
                if first_node and self._is_first(goal := question_race(question)):
                    self._plan_race(goal, before, first_node.label)

    def _is_first(self, goal: Goal) -> bool:
        is_first = goal not in self._planned
        self._planned.add(goal)
        return is_first

    def _plan_race(self, goal: Goal, before: Schedule, gate: str) -> None:
        def race() -> None:
            if goal not in self._tested and not self._race(before, gate):
                why = _NO_SECOND_CALL.format(goal.name)
                self._floor.want(goal, f"it was not raced in {goal.place}, since {why}")

        self._floor.want_race(goal)
        if "overlap" in self._faults:
            is_own = len(self._planned) % self._shard.count == self._shard.index
            own = _Rank.OWN_APPROVED_RACE if goal.name in self.approved else _Rank.OWN_RACE
            self._add(own if is_own else _Rank.OTHER_RACE, race)

    def _race(self, before: Schedule, gate: str) -> bool:
        """The plainest race of all: hold a call, and make it again. False if no call can be."""
        held, last = _then(before, Disturb("freeze", gate)), before.moves[-1]
        call = len(before.moves) + 1
        again = replace(last, call=call, worker="B") if isinstance(last, Resume) else None
        summary = self._evaluator.visit(_then(held, again or Continue(call, "B")))
        if "overlap" in summary.needed:
            return True
        options = self._evaluator.options(summary)
        others = [options[rule][0] for rule in ("resume", "continue", "invoke") if rule in options]
        return bool(others) and bool(self._evaluator.visit(_then(held, others[0])))

    def _walk(self, path: Schedule, goals: set[Goal]) -> None:
        """But for each conversation's first, one that adds nothing is left to the machine."""
        # The ending makes the last turn's calls, so one run stands for each start of them.
        if path is next(one for one in self._paths if one.setup == path.setup):
            last_turn = max(at for at, move in enumerate(path.moves) if isinstance(move, Invoke))
            self._evaluator.visit(Schedule(path.setup, path.moves[: last_turn + 1]))
        if not goals <= self._tested | self._planned:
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
        if fault == "other-thread":  # In one process, the two may share a client too.
            moves.sort(key=lambda move: getattr(move, "worker", "") not in view.busy_workers)
        start = next(
            (kinds.index(kind) + bool(fault) for kind in ("effect", "node") if kind in kinds), 0
        )
        later = {gate.label for gate in view.upcoming[start:]}
        return min(moves, key=lambda move: getattr(move, "at", None) not in later, default=None)

    def _add(self, rank: _Rank, work: Callable[[], object]) -> None:
        heapq.heappush(self._due, (rank, next(self._numbers), work))


def _then(schedule: Schedule, *moves: Move) -> Schedule:
    return Schedule(schedule.setup, (*schedule.moves, *moves))
