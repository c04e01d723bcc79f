"""Applies moves, one at a time."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

from thawline.fuzz.driver.callers import Callers
from thawline.fuzz.driver.patient_caller import AppUse, PatientCaller
from thawline.fuzz.driver.world import PAUSE_SECONDS, InFlight, World
from thawline.fuzz.protocol.control import Progress, Standing
from thawline.fuzz.protocol.graph import Order, Returned, Snapshot, Streamed
from thawline.models.faults import DISTURBANCE_NEEDS, DISTURBANCES, Fault
from thawline.models.gates import Gate
from thawline.models.history import CallEnded, Disturbed, Moved, Passed, Paused, Stuck, Waiting
from thawline.models.moves import (
    Disturb,
    Expire,
    Heal,
    Invoke,
    Move,
    OtherThread,
    Reply,
    Resend,
    Resume,
    Skew,
    Start,
    Thaw,
)
from thawline.models.reference import Question
from thawline.models.values import Json
from thawline.models.view import View, needs
from thawline.strategies.moves import WORKERS

EXPIRY_SECONDS = 3600
DEAD_CONNECTIONS_MAX = 12
"""In a pool of the user's, after a cut."""
_READ = 0
"""The number under which a read is in flight. Calls count from 1."""
_FROZEN = Standing(can_move=True, sleeps=False, in_transaction=False, waits_on_row=False)


class Unreadable(Exception):
    """The thread cannot be read, so the run cannot go on."""


@dataclass(frozen=True)
class Quirks:
    """What undisturbed runs have shown of a user's app, and its callers allow for."""

    is_reworded: Callable[[Question], bool] = lambda question: False
    """It does not put this question the same way each time."""
    is_endless: bool = False
    """It asks for ever, so the next input cannot wait for the end of a turn."""
    refuses_later_inputs: bool = False


class Player:
    """Makes the moves of one run, and tells what callers know between them."""

    def __init__(
        self,
        world: World,
        inputs: tuple[Json, ...],
        faults: Collection[Fault],
        quirks: Quirks,
        other_use: AppUse | None = None,
    ) -> None:
        """`other_use` is for the second thread, if a move may call that."""
        self._is_reworded = quirks.is_reworded
        self.world = world
        self.callers = Callers(inputs, world.recorder, quirks.is_endless)
        self.callers.marks_repeats = world.ready.takes_request_id
        self.other: PatientCaller | None = None
        if other_use:
            callers = Callers(other_use.inputs, world.recorder, is_endless=False, thread=1)
            self.other = PatientCaller(world, callers, other_use)
        self.repeated: Collection[int] = ()
        """The calls that a later move sends again."""
        self.applied: list[Move] = []
        self.starts: dict[int, int] = {}
        self.needed: set[Fault] = set()
        self._faults = frozenset(faults)
        self._running: int | None = None
        self._numbers: dict[int, int] = {}

    async def play(self, move: Move) -> None:
        """Make the move if it applies and the faults allow it. Otherwise do nothing."""
        if isinstance(move, Disturb):
            await self._disturb(move)
            return
        view = await self.settle(foresees=False)
        numbered = self.as_asked(self._renumbered(move, view), view)
        needed = needs(numbered, view)
        if needed is not None and needed <= self._faults:
            self.needed |= needed
            if not isinstance(move, Thaw | Expire | Skew | Heal):
                self._numbers[move.call] = view.next_call
            await self.make(numbered, isinstance(move, Invoke) and move.call in self.repeated)

    async def make(self, move: Move, will_repeat: bool = False) -> None:
        """Make a move that is known to apply, after `settle`."""
        world = self.world
        assert not isinstance(move, Disturb)
        if isinstance(move, Start) and move.call == world.setup.pause_before:
            world.trace.append((0, "pause"))
            world.recorder.record(Paused())
            world.advance_clock(PAUSE_SECONDS)
        self._note(move)
        match move:
            case Thaw():
                self._running = move.call
            case Expire():
                world.trace.append((0, "expire"))
                await world.pass_time(EXPIRY_SECONDS)
            case Skew():
                world.trace.append((0, f"skew {move.worker} {move.seconds}"))
                world.skews[move.worker] = move.seconds
            case Heal():
                world.cut.remove(move.worker)
            case OtherThread():
                assert self.other is not None
                call = self.other.next_call(move.call, move.worker)
                assert call is not None
                self._start(move, self.other.callers.send(call))
            case _:
                self._start(move, self.callers.send(move, will_repeat))

    def _start(self, move: Start, order: Order) -> None:
        self.world.in_flight[move.call] = InFlight(move.worker, unsent=order)
        self._running, self.starts[move.call] = move.call, len(self.world.trace)

    @property
    def threads(self) -> list[Callers]:
        """The callers of each that is in use."""
        return [
            self.callers,
            *([self.other.callers] if self.other and self.other.callers.sent else []),
        ]

    def _callers_of(self, call: int) -> Callers:
        return self.threads[self.world.recorder.threads[call]]

    async def settle(self, foresees: bool = True) -> View:
        """Let the running call go as far as it can, and look at what callers may do then."""
        world = self.world
        upcoming: tuple[Gate, ...] = ()
        running, if_frozen = self._running, None
        if running is not None:
            if_frozen = self._view_if_frozen(running) if foresees else None
            upcoming = (await self._drive(None)).passed
        await world.poll()
        for callers in () if world.in_flight else self.threads:
            if not callers.is_read_fresh:
                world.cut.clear()
                with_past = "edit" in self._faults and not callers.thread
                callers.see(
                    await self.read(Order("read", with_past=with_past, thread=callers.thread))
                )
        standings = {n: flight.standing for n, flight in world.in_flight.items() if flight.standing}
        view = self._view(standings, upcoming, None if running in standings else if_frozen)
        return view._replace(runs_other_thread=bool(running and world.recorder.threads[running]))

    def _view_if_frozen(self, call: int) -> View | None:
        """Only if the ending would thaw it first, and a freeze would hold up no other call."""
        first, *others = self.world.in_flight.items()
        if first[0] != call or self.world.cut or len(self.threads) > 1:
            return None
        standings = {call: _FROZEN}
        for number, other in others:
            # Async calls of one worker share a thread.
            shares_loop = self.world.setup.use_async and other.worker == first[1].worker
            standing = other.standing
            if shares_loop or not (standing and standing.can_move) or standing.waits_on_row:
                return None
            standings[number] = standing
        return self._view(standings)

    def _view(
        self,
        standings: dict[int, Standing],
        upcoming: tuple[Gate, ...] = (),
        if_frozen: View | None = None,
    ) -> View:
        world = self.world
        waits_on_row = any(standing.waits_on_row for standing in standings.values())
        callers, last_read = self.callers, self.callers.last_read
        own = [callers.sent[number].started for number in standings if number in callers.sent]
        # No read is made while the second thread has a call in flight.
        is_known = bool(own) or callers.is_read_fresh
        next_call = sum(len(one.sent) for one in self.threads) + 1
        other_has_call = not self.other or bool(self.other.next_call(next_call, "A"))
        # Whoever sends an input again has heard no reply, and so no question.
        has_heard = not any(one.is_unmarked_repeat for one in own)
        return View(
            upcoming=upcoming,
            next_call=next_call,
            busy_workers=tuple(flight.worker for flight in world.in_flight.values()),
            thawable=tuple(
                number
                for number, standing in standings.items()
                if standing.can_move and (standing.in_transaction or not waits_on_row)
            ),
            sendable_input=callers.sendable_input(bool(own)) if is_known else None,
            open_questions=tuple(question for question, _ in callers.open * has_heard),
            takes_one_answer=world.traits.takes_one_answer,
            may_continue=world.traits.may_continue,
            owes_bare_answer=self.callers.owes_bare_answer(),
            unfinished=bool(own)
            or (is_known and not (last_read.finished or last_read.checkpoint is None)),
            resendable=callers.resendable(),
            landmarks=self.callers.landmarks(),
            cut_workers=tuple(sorted(world.cut)),
            waits_on_row=waits_on_row,
            is_busy=bool(own),
            other_thread_is_open=other_has_call and len(own) == len(standings),
            bare_answers_all=world.ready.is_javascript,
            if_frozen=if_frozen,
        )

    async def await_actors(self) -> None:
        """A job that a killed or hurried call has left is taken up by any worker's consumers."""
        world, events = self.world, self.world.recorder.events
        if world.in_flight or not (world.has_actors and self.needed and self.callers.sent):
            return
        killed = [
            one.call for one in events if isinstance(one, CallEnded) and one.error == "SIGKILL"
        ]
        call, before = max(killed or self.callers.sent), len(events)
        for worker in WORKERS:
            if not world.in_flight:
                world.in_flight[call] = InFlight(worker, unsent=Order("background"))
                await world.drive(call)
        # The rounds of an idle poller are no part of that call.
        if all(isinstance(event, Passed) for event in events[before:]):
            del events[before:]
        elif not world.in_flight:
            for callers in self.threads:
                callers.is_read_fresh = False
            await self.settle()

    async def read(self, order: Order) -> Snapshot:
        world = self.world
        for _ in range(1 + DEAD_CONNECTIONS_MAX * world.has_dead_connections):
            world.in_flight[_READ] = InFlight("A", unsent=order)
            if (snapshot := (await world.drive(_READ)).snapshot) is not None:
                return snapshot
            ended = world.recorder.events[-1]
            if not (isinstance(ended, CallEnded) and ended.call == _READ):
                stuck = Stuck("a read waits for ever", thread=order.thread)
                break
            world.recorder.events.pop()
            stuck = Stuck("a read raises", f"{ended.error}: {ended.message}", order.thread)
        world.recorder.record(stuck)
        raise Unreadable

    async def _disturb(self, move: Disturb) -> None:
        world, call = self.world, self._running
        needed = DISTURBANCE_NEEDS[move.do]
        if call is None or not needed <= self._faults:
            return
        if world.recorder.threads[call] and DISTURBANCES[move.do].then != "is held":
            return
        worker = world.in_flight[call].worker
        if not (gate := (await self._drive(move)).reached):
            return
        self.needed |= needed
        self.applied.append(move)
        world.recorder.record(Disturbed(call, move.do, gate))
        if needed:
            world.trace.append((call, move.do))
        then = DISTURBANCES[move.do].then
        if then == "is killed":
            await world.crash(worker)
        elif then == "is cut off":
            world.cut.add(worker)
        if DISTURBANCES[move.do].cuts:
            world.ever_cut.add(worker)
        if then != "goes on" or call not in world.in_flight:
            self._running = None

    async def _drive(self, disturb: Disturb | None) -> Progress:
        call = self._running
        assert call is not None
        progress = await self.world.drive(call, *((disturb.at, disturb.do) if disturb else ()))
        for report in progress.reports:
            if isinstance(report, Returned):
                self._callers_of(report.call).hear(report)
            elif isinstance(report, Streamed):
                seen = self.world.recorder.identify(report.shown, report.call)
                self._callers_of(report.call).open = seen
        if not progress.reached:
            self._running = None
            if call in self.world.in_flight:
                self.world.recorder.record(Waiting(call))
        return progress

    def _note(self, move: Move) -> None:
        self.applied.append(move)
        self.world.recorder.record(Moved(move))

    def as_asked(self, move: Move, view: View) -> Move:
        """A caller answers the wording that this run has shown."""

        def reworded(reply: Reply) -> Reply:
            meant = [one for one in view.open_questions if one.task.path == reply.task]
            if len(meant) == 1 and not reply.is_for(meant[0]) and self._is_reworded(meant[0]):
                return replace(reply, question=meant[0].payload)
            return reply

        if not isinstance(move, Resume):
            return move
        replies = tuple(map(reworded, move.replies))
        return move if replies == move.replies else replace(move, replies=replies)

    def _renumbered(self, move: Move, view: View) -> Move:
        """Calls count from 1 without gaps, whichever earlier moves were dropped."""
        match move:
            case Expire() | Skew() | Heal() | Disturb():
                return move
            case Thaw():
                call = self._numbers.get(move.call, -1)
            case Resend():
                return replace(move, call=view.next_call, of=self._numbers.get(move.of, -1))
            case _:
                call = view.next_call
        return move if call == move.call else replace(move, call=call)
