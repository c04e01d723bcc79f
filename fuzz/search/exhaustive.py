"""Enumerates every schedule within bounds, and skips those that only reorder commuting steps."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from thawline.fuzz.errors import UsageError
from thawline.fuzz.search.explorer import Explorer, Verdict
from thawline.models.commuting import Touch, commutes, leaves_no_trace, touched_by
from thawline.models.moves import (
    Disturb,
    Fault,
    Move,
    Resume,
    Schedule,
    Setup,
    Start,
    View,
    needs,
    running_call,
)

# A slow write lets the rest of its call overtake it, and is then taken up again: two switches.
_PREEMPTIONS = {"freeze": 1, "delay": 2}


@dataclass(frozen=True)
class Bounds:
    callers: int = 2
    """Calls in flight at once, each in a process of its own."""
    calls: int | None = None
    """Those that the search makes; the ending's come on top. None is one more than serial."""
    faults: int = 1
    """Moves that need a fault other than `overlap`."""
    preemptions: int = 2

    def allow(self, fault: Fault) -> bool:
        return self.callers > 1 and self.preemptions > 0 if fault == "overlap" else self.faults > 0

    def __str__(self) -> str:
        return ",".join(f"{name}={value}" for name, value in vars(self).items())


def parse_bounds(text: str) -> Bounds:
    given: dict[str, int] = {}
    for part in text.split(","):
        name, _, number = part.strip().partition("=")
        if name not in vars(Bounds()) or not (number.isascii() and number.isdecimal()):
            raise UsageError(f"--bounds takes some of {replace(Bounds(), calls=3)}, not `{part}`")
        given[name] = int(number)
    if given.get("callers", 1) not in (1, 2) or given.get("calls") == 0:
        raise UsageError("--bounds: callers is 1 or 2, and calls is at least 1")
    return Bounds(**given)


@dataclass(frozen=True)
class _Left:
    calls: int
    faults: int
    preemptions: int


class Enumeration:
    def __init__(
        self, explorer: Explorer, setups: Sequence[Setup], bounds: Bounds, reduces: bool = True
    ) -> None:
        self.skipped = 0
        """The points of disturbance that stood for one already tried."""
        self._explorer = explorer
        self._setups = setups
        self._reduces = reduces
        explorer.keep_traces()
        if bounds.calls is None:
            bounds = replace(bounds, calls=max(map(explorer.serial_calls, setups)) + 1)
        self.bounds = bounds

    def __iter__(self) -> Iterator[Verdict]:
        bounds = self.bounds
        assert bounds.calls is not None
        for setup in self._setups:
            yield from self._below(
                Schedule(setup), _Left(bounds.calls, bounds.faults, bounds.preemptions)
            )

    def _below(self, schedule: Schedule, left: _Left) -> Iterator[Verdict]:
        here = self._explorer.visit(schedule)
        yield here
        if here.view is None:
            return
        for rule, options in self._explorer.options(here).items():
            allowed = [
                (move, rest) for move in options if (rest := self._after(move, here.view, left))
            ]
            if self._reduces and rule in ("freeze", "crash"):
                yield from self._below_distinct_gates(here, allowed)
                continue
            for move, rest in allowed:
                yield from self._below(_extended(schedule, move), rest)

    def _after(self, move: Move, view: View, left: _Left) -> _Left | None:
        """What is left of the bounds after `move`, or None if it lies outside them."""
        starts, preemptions = isinstance(move, Start), _PREEMPTIONS.get(move.do, 0)
        if isinstance(move, Start):
            if len(view.busy_workers) >= self.bounds.callers or move.worker in view.busy_workers:
                return None
            if isinstance(move, Resume) and not move.by_id:
                return None
            is_lone_on_b = move.worker == "B" and not view.busy_workers
            if is_lone_on_b and "clock-skew" not in self._explorer.plan.faults:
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
        return bool(set(self._explorer.plan.faults) - {"overlap"})

    def _below_distinct_gates(
        self, here: Verdict, allowed: list[tuple[Move, _Left]]
    ) -> Iterator[Verdict]:
        """Skip a gate if the step to it commutes with all that others did at the gate before."""
        assert here.view is not None
        labels = [gate.label for gate in here.view.upcoming]
        call = running_call(here.schedule.moves)
        before: str | None = None
        others = Touch.NOTHING
        for move, rest in allowed:
            assert isinstance(move, Disturb)
            adjacent = before is not None and labels[labels.index(move.at) - 1] == before
            if before is not None and adjacent:
                if move.do == "crash":
                    is_same = leaves_no_trace(before, move.at)
                else:
                    is_same = commutes(before, move.at, others)
                if is_same:
                    self.skipped, before = self.skipped + 1, move.at
                    continue
            before, others = move.at, Touch.NOTHING
            for verdict in self._below(_extended(here.schedule, move), rest):
                others |= touched_by(_while_held(verdict.trace, call, move.at))
                yield verdict


def _extended(schedule: Schedule, move: Move) -> Schedule:
    return Schedule(schedule.setup, (*schedule.moves, move))


def _while_held(trace: tuple[tuple[int, str], ...], call: int, gate: str) -> Iterator[str]:
    """What others did between the call's last step and its passing `gate`, or the end."""
    if (call, gate) not in trace:  # It died there, so all that others did came after.
        yield "crash"
        return
    for other, label in reversed(trace[: trace.index((call, gate))]):
        if other == call:
            return
        yield label
