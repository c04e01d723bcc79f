"""Enumerates every schedule within bounds, and skips those that only reorder commuting steps."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from thawline.fuzz.config.limits import Bounds
from thawline.fuzz.search.cache import RunSummary
from thawline.fuzz.search.evaluator import GraphEvaluator
from thawline.models.commuting import Conflicts, Touch, commute
from thawline.models.gates import Gate
from thawline.models.moves import Disturb, Move, Resume, Schedule, Setup, Start, running_call
from thawline.models.view import View, needs

# A slow write lets the rest of its call overtake it, and is then taken up again: two switches.
_PREEMPTIONS = {"freeze": 1, "delay": 2}


@dataclass(frozen=True)
class _Left:
    calls: int
    faults: int
    preemptions: int


class Enumeration:
    """Goes through the schedules within the bounds, depth first."""

    def __init__(
        self,
        evaluator: GraphEvaluator,
        setups: Sequence[Setup],
        bounds: Bounds,
        reduces: bool = True,
    ) -> None:
        self.skipped = 0
        """The points of disturbance that stood for one already tried."""
        self._evaluator = evaluator
        self._setups = setups
        self._reduces = reduces
        evaluator.cache.keep_traces(foresees=reduces)
        if bounds.calls is None:
            bounds = replace(bounds, calls=max(map(evaluator.serial_calls, setups)) + 1)
        self.bounds = bounds
        self._left = iter(self)

    def step(self) -> bool:
        self._evaluator.cache.forget_if_large()
        return next(self._left, None) is not None

    def __iter__(self) -> Iterator[RunSummary]:
        bounds = self.bounds
        assert bounds.calls is not None
        for setup in self._setups:
            yield from self._below(
                Schedule(setup), _Left(bounds.calls, bounds.faults, bounds.preemptions)
            )

    def _below(self, schedule: Schedule, left: _Left) -> Iterator[RunSummary]:
        here = self._evaluator.visit(schedule)
        yield here
        for rule, allowed in self._allowed(here, left).items():
            if self._reduces and rule == "freeze":
                yield from self._below_freezes(here, allowed)
                continue
            for move, rest in self._distinct_crashes(here, allowed) if rule == "crash" else allowed:
                yield from self._below(_extended(schedule, move), rest)

    def _allowed(self, here: RunSummary, left: _Left) -> dict[str, list[tuple[Move, _Left]]]:
        view = here.view
        return {
            rule: [
                (move, rest) for move in options if view and (rest := self._after(move, view, left))
            ]
            for rule, options in self._evaluator.options(here).items()
        }

    def _after(self, move: Move, view: View, left: _Left) -> _Left | None:
        """What is left of the bounds after `move`, or None if it lies outside them."""
        starts, preemptions = isinstance(move, Start), _PREEMPTIONS.get(move.do, 0)
        if isinstance(move, Start):
            if len(view.busy_workers) >= self.bounds.callers or move.worker in view.busy_workers:
                return None
            if isinstance(move, Resume) and not move.by_id:
                return None
            is_lone_on_b = move.worker == "B" and not view.busy_workers
            if is_lone_on_b and "clock-skew" not in self._evaluator.plan.faults:
                if view.next_call == 1:  # The workers are alike until one has served a call.
                    return None
                preemptions = 1
        faulty = bool((needs(move, view) or frozenset()) - {"overlap"})
        rest = _Left(left.calls - starts, left.faults - faulty, left.preemptions - preemptions)
        # A freeze that nothing can race, or outlast, changes nothing.
        alone = not view.busy_workers and not (rest.calls or (rest.faults and self._has_faults()))
        if move.do == "freeze" and alone:
            return None
        return rest if min(rest.calls, rest.faults, rest.preemptions) >= 0 else None

    def _has_faults(self) -> bool:
        return bool(set(self._evaluator.plan.faults) - {"overlap"})

    @property
    def _conflicts(self) -> Conflicts:
        runner = self._evaluator.runner
        # In LangGraph.js the puts of two branches may write the same rows.
        is_stock_saver = runner.ready.stock_tables and not runner.ready.is_javascript
        return Conflicts(is_stock_saver, runner.pool.writes_files)

    def _distinct_crashes(
        self, here: RunSummary, allowed: list[tuple[Move, _Left]]
    ) -> Iterator[tuple[Move, _Left]]:
        for (move, rest), (before, gate) in zip(allowed, _steps_to(here, allowed), strict=True):
            if self._reduces and before and self._conflicts.leaves_no_trace(before, gate):
                self.skipped += 1
            else:
                yield move, rest

    def _below_freezes(
        self, here: RunSummary, allowed: list[tuple[Move, _Left]]
    ) -> Iterator[RunSummary]:
        """Each move that may follow a freeze sleeps until a step conflicts with what it led to.

        A skipped schedule is the same as one that freezes earlier and has as many preemptions, so
        the bound on those loses nothing.
        """
        call, asleep = running_call(here.schedule.moves), dict[str, Touch]()
        followers: dict[str, tuple[Move | None, _Left]] = {}
        for (freeze, left), (before, gate) in zip(allowed, _steps_to(here, allowed), strict=True):
            step = self._conflicts.of_step(before, gate) if before else None
            asleep = {
                m: did for m, did in asleep.items() if step is not None and commute(step, did)
            }
            frozen = _extended(here.schedule, freeze)
            # What callers can do changes only with a step that conflicts with everything.
            if step in (None, Touch.EVERYTHING) or asleep.keys() != followers.keys():
                moves = (
                    one
                    for each in self._allowed(self._evaluator.visit(frozen), left).values()
                    for one in each
                )
                followers = {"": (None, left)} | {
                    move.spelling: (move, rest) for move, rest in moves
                }
            self.skipped += len(asleep.keys() & followers.keys())
            for name, (move, rest) in followers.items():
                if name not in asleep:
                    asleep[name] = Touch.NOTHING
                    below = (
                        self._below(_extended(frozen, move), rest)
                        if move
                        else [self._evaluator.visit(frozen)]
                    )
                    for summary in below:
                        asleep[name] |= self._conflicts.of_steps(_while_held(summary, call, gate))
                        yield summary


def _steps_to(
    here: RunSummary, allowed: list[tuple[Move, _Left]]
) -> Iterator[tuple[Gate | None, Gate]]:
    """The gate of each move, after that of the move before it if the one leads to the other."""
    last = None
    for move, _ in allowed:
        assert here.view is not None and isinstance(move, Disturb)
        gates, gate = here.view.upcoming, here.view.gate(move)
        yield last if last and gates[gates.index(gate) - 1] == last else None, gate
        last = gate


def _extended(schedule: Schedule, move: Move) -> Schedule:
    return Schedule(schedule.setup, (*schedule.moves, move))


def _while_held(summary: RunSummary, call: int, gate: Gate) -> Iterator[Gate | str]:
    """What others did between the call's last step and its passing `gate`, or the end."""
    trace, moves = summary.trace, summary.schedule.moves + summary.ending
    workers = {move.call: move.worker for move in moves if isinstance(move, Start)}
    passed = [(number, step.label if isinstance(step, Gate) else step) for number, step in trace]
    if (call, gate.label) not in passed:  # It died there, so all that others did came after.
        yield "crash"
        return
    began = summary.starts[call]
    for other, step in reversed(trace[began : passed.index((call, gate.label))]):
        if other == call:
            return
        yield "same process" if workers.get(other) == workers[call] else step
