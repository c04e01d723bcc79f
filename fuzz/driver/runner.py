"""Runs schedules for one target. Fuzzing, shrinking and replay all come through here."""

import time
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, field
from typing import Any

from thawline.fuzz.driver.ending import Ending
from thawline.fuzz.driver.hang_time import HangTime
from thawline.fuzz.driver.patient_caller import AppUse, PatientCaller
from thawline.fuzz.driver.player import Player, Quirks, Unreadable
from thawline.fuzz.driver.pool import Pool
from thawline.fuzz.driver.processes import WorkerLost
from thawline.fuzz.driver.thread_ids import ThreadIds
from thawline.fuzz.driver.undisturbed import Premise, make_calls
from thawline.fuzz.driver.world import StaleWorker, World
from thawline.fuzz.errors import UsageError
from thawline.fuzz.postgres import stock_tables
from thawline.fuzz.postgres.database import Database
from thawline.fuzz.protocol.graph import Order
from thawline.models.checks.effects import ledger
from thawline.models.checks.facts import Facts
from thawline.models.faults import DISTURBANCE_NEEDS, Fault
from thawline.models.history import CallEnded, Checkpoint, History, Stuck, Violated
from thawline.models.moves import Resend, Rewind, Schedule, Setup, Update
from thawline.models.run import Run
from thawline.models.tools import ToolLeft
from thawline.models.values import Json
from thawline.models.view import View
from thawline.strategies.moves import WORKERS

# A key that expires by real time in each of these has a limit too short to matter.
_REPEATS_FOR_REDIS = 3
_NO_PREMISE = Premise()


@dataclass
class _Tail:
    given: int | None = None
    views: list[View] = field(default_factory=list)
    checked_invariants: bool = False


@dataclass(frozen=True)
class _Job:
    script: Callable[[Player, _Tail], Awaitable[None]]
    setup: Setup
    inputs: tuple[Json, ...]
    faults: Collection[Fault]
    quirks: Quirks
    other_use: AppUse | None = None
    is_undisturbed: bool = False
    randomness: int = 0
    thread_id: str | None = None


class Runner:
    """Plays a schedule on one target's workers, and gives the finished run."""

    def __init__(
        self, pool: Pool, database: Database, thread_ids: ThreadIds, hang_seconds: float | None
    ) -> None:
        self.ready = pool.ready
        self.first_runs: Any = None
        """What the search has learnt of a user's graph, which holds for as long as the workers."""
        self.lost_workers = 0
        """How often a run had to be repeated because a worker went uninvited."""
        self.pool = pool
        self.database = database
        self.thread_ids = thread_ids
        self.hang_time = HangTime(may_be_slow=pool.sandbox is not None, given=hang_seconds)
        self._hangs_after: set[str] = set()

    async def play(
        self,
        schedule: Schedule,
        use: AppUse,
        faults: Collection[Fault],
        quirks: Quirks,
        other_use: AppUse | None = None,
    ) -> Run:
        """Make the moves that apply, then finish each thread."""

        async def script(player: Player, tail: _Tail) -> None:
            player.repeated = {move.of for move in schedule.moves if isinstance(move, Resend)}
            for move in schedule.moves:
                await player.play(move)
            tail.given = len(player.applied)
            caller = PatientCaller(
                player.world, player.callers, use, not quirks.refuses_later_inputs
            )
            await _end(player, [caller, *filter(None, [player.other])][: len(player.threads)], tail)
            await player.await_actors()
            for callers in player.threads if self.ready.traits.invariants else ():
                if callers.last_read.finished:
                    await _check_invariants(player, callers.thread)
                    tail.checked_invariants = True

        job = _Job(script, schedule.setup, use.inputs, faults, quirks, other_use)
        return await self._perform(job)

    async def play_exactly(
        self,
        schedule: Schedule,
        inputs: tuple[Json, ...],
        randomness: int,
        thread_id: str | None = None,
        premise: Premise = _NO_PREMISE,
        other_use: AppUse | None = None,
    ) -> Run:
        """Make the calls one after another, and leave the thread as they leave it.

        With the `thread_id` of an earlier run it takes new workers, which know nothing of that.
        """

        async def script(player: Player, tail: _Tail) -> None:
            await make_calls(player, schedule.moves, premise)

        faults = {fault for *_, move in premise.faults for fault in DISTURBANCE_NEEDS[move.do]}
        faults |= {"edit" for move in schedule.moves if isinstance(move, Rewind | Update)}
        quirks = Quirks(is_reworded=lambda question: True)
        job = _Job(
            script, schedule.setup, inputs, faults, quirks, other_use, True, randomness, thread_id
        )
        pool = self.pool
        if thread_id:
            await pool.kill_all()
        played = await self._perform(job)
        if (errors := _errors(played)) and pool.writes_files and not pool.remembers_files:
            # The app may set up a file once for each process, which the reset then takes away.
            await pool.kill_all()
            played = await self._perform(job)
            pool.remembers_files = _errors(played) < errors
        return played

    async def _perform(self, job: _Job) -> Run:
        try:
            for _ in range(_REPEATS_FOR_REDIS):
                played = await self._try_twice(job)
                if not (self.pool.redis and self.pool.redis.expired_by_real_time()):
                    break
            return played
        except StaleWorker:
            self.pool.remembers_files = True
            await self.pool.kill_all()
            return await self._try_twice(job)

    async def _try_twice(self, job: _Job) -> Run:
        # A worker that goes once is bad luck, and never a finding. Twice is the target's doing.
        was_uninvited, began = False, time.monotonic()
        for is_repeat in (False, True):
            is_patient = is_repeat or job.is_undisturbed
            world = await self._start(job, is_patient)
            player, tail = Player(world, job.inputs, job.faults, job.quirks, job.other_use), _Tail()
            stored: tuple[Checkpoint, ...] | None = None
            other_stored = None
            try:
                if self.ready.traits.resets:
                    await world.begin_on(WORKERS)
                await job.script(player, tail)
                if not world.in_flight:
                    stored = await self._stored(player, 0)
                    other_stored = await self._stored(player, 1) if player.threads[1:] else None
            except Unreadable:
                pass
            except WorkerLost as lost:
                is_certain = is_repeat or (lost.hangs and is_patient)
                if not self._blames_target(lost, world, is_certain):
                    was_uninvited = not (lost.hangs and self._hangs_after)
                    await self.pool.renew()
                    continue
                was_uninvited = False
            finally:
                if world.in_flight:
                    await self.pool.kill_all()
                if self.ready.keeps_connections:  # They would stay broken.
                    await self.pool.discard(world.ever_cut)
            break
        if job.is_undisturbed and not job.faults and world.recorder.needs_reply:
            raise UsageError(world.recorder.needs_reply)
        if is_patient:
            self.hang_time.slowest = max(self.hang_time.slowest, world.slowest_seconds)
        self.lost_workers += was_uninvited
        self.pool.core.note_run(len(world.trace), time.monotonic() - began)
        if stored is None or not self.ready.stock_tables:  # Else it has only just answered.
            self.database.check()  # What calls saw of a dying server is no evidence.
        given = len(player.applied) if tail.given is None else tail.given
        return Run(
            History(tuple(world.recorder.events), stored, self.ready.keeps_lineage, other_stored),
            moves=tuple(player.applied[:given]),
            ending=tuple(player.applied[given:]),
            views=tuple(tail.views),
            needed=frozenset(player.needed),
            trace=tuple(world.trace),
            program=job.setup.program,
            thread_id=world.thread_id,
            starts=player.starts,
            tool_reports=tuple(world.recorder.tool_reports),
            checked_invariants=tail.checked_invariants,
            declared=frozenset(world.recorder.declared),
            harmless_tools=frozenset(world.recorder.harmless_tools),
            real_time_limits=frozenset(world.recorder.real_time_limits),
            versions=self.ready.versions,
        )

    async def _start(self, job: _Job, is_patient: bool) -> World:
        if self.pool.sandbox:
            await self.pool.reset_files()
            self.database.note_new_tables()
        self.pool.zygote.begin_run()
        thread_id, limit = job.thread_id or self.thread_ids.new(), self.hang_time
        world = World(self.pool, self.database, job.setup, thread_id, job.randomness)
        world.start()
        world.preempts = "preempt" in job.faults
        world.lists_tools = job.is_undisturbed
        world.narrates = is_patient or bool(self._hangs_after)
        world.hang_seconds = (
            limit.patient if is_patient else limit.hasty if self._hangs_after else limit.usual
        )
        return world

    def _blames_target(self, lost: WorkerLost, world: World, is_certain: bool) -> bool:
        """If so, the history says where the worker went."""
        where = self.pool.zygote.last_narrated()
        if not (is_certain or (lost.hangs and where in self._hangs_after)):
            return False
        if lost.hangs and where:
            self._hangs_after.add(where)
        details = [f"after `{where}`"] if where else []
        # The whole wait is what showed this hang, even if a later run waits less for it.
        waited = f"no answer in {self.hang_time.patient:.3g} s, which --hang-time sets"
        details += [waited] if lost.hangs else []
        world.recorder.record(Stuck(f"a worker {lost}", "; ".join(details)))
        return True

    async def _stored(self, player: Player, thread: int) -> tuple[Checkpoint, ...]:
        if self.ready.stock_tables:
            world = player.world
            return stock_tables.stored(
                self.database, world.other_thread_id if thread else world.thread_id
            )
        return (await player.read(Order("read", with_stored=True, thread=thread))).stored


async def _end(player: Player, callers: list[PatientCaller], tail: _Tail) -> None:
    view, is_routine = await player.settle(), True
    tail.views.append(view)
    for caller in callers:
        ending = Ending(player, caller)
        while (move := ending.next_move(view)) is not None:
            await player.make(move)
            view = await player.settle()
            if is_routine := is_routine and ending.is_routine:
                tail.views.append(view)
        if view.busy_workers:
            return


def _errors(played: Run) -> int:
    """Those that tools raised count too, since an agent may swallow them."""
    raised = sum(isinstance(one, ToolLeft) and one.how == "raised" for one in played.tool_reports)
    ended = (event for event in played.history.events if isinstance(event, CallEnded))
    return raised + sum(event.status == "error" for event in ended)


async def _check_invariants(player: Player, thread: int) -> None:
    recorder = player.world.recorder
    effects = tuple(
        (entry.effect.name, recorder.arguments_as_given[entry.index])
        for entry in ledger(Facts(History(tuple(recorder.events), None).of_thread(thread)))
    )
    for invariant, how in (
        await player.read(Order("read", ledger=effects, thread=thread))
    ).violations:
        recorder.record(Violated(invariant, how, thread))
