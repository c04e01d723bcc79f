"""Runs schedules for one target. Fuzzing, shrinking and replay all come through here."""

import hashlib
import time
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

from thawline.fuzz.driver.ending import Answers, Ending
from thawline.fuzz.driver.hang_time import HangTime
from thawline.fuzz.driver.pool import Pool
from thawline.fuzz.driver.run import Quirks, Run, Unreadable
from thawline.fuzz.driver.stage import Stage, StaleWorker
from thawline.fuzz.driver.thread_ids import ThreadIds
from thawline.fuzz.driver.workers import WorkerLost
from thawline.fuzz.postgres.database import Database
from thawline.fuzz.worker.protocol import Order, ToolLeft, ToolsOffered
from thawline.models.checks.effects import ledger
from thawline.models.checks.facts import Facts
from thawline.models.history import CallEnded, Checkpoint, History, Stuck, Violated
from thawline.models.moves import Fault, Move, Resume, Schedule, Setup, View, needs
from thawline.models.values import Json
from thawline.strategies.moves import WORKERS


@dataclass(frozen=True)
class Played:
    history: History
    moves: tuple[Move, ...]
    """Those of the schedule that applied."""
    ending: tuple[Move, ...]
    views: tuple[View, ...]
    """After `moves`, then after each routine move of the ending. Empty if the run broke off."""
    needed: frozenset[Fault]
    trace: tuple[tuple[int, str], ...]
    """Each gate that was passed, and each fault, with its call."""
    program: Json
    thread_id: str = field(default="", compare=False)
    tool_reports: tuple[ToolsOffered | ToolLeft, ...] = ()
    checked_invariants: bool = False
    declared: frozenset[tuple[str, str]] = frozenset()
    """The name of each effect that ran, with the FUNC that declared it, if any."""

    @cached_property
    def fingerprint(self) -> bytes:
        """Equal for runs that passed the same gates in the same order, under the same faults."""
        spelt = repr((self.program, list(self.trace)))
        return hashlib.blake2b(spelt.encode(), digest_size=8).digest()


class Habits(Protocol):
    """How callers treat an app."""

    @property
    def inputs(self) -> tuple[Json, ...]: ...
    @property
    def answers(self) -> Answers: ...
    @property
    def askings_max(self) -> int | None:
        """How many questions of one node and turn the ending of a run answers."""


@dataclass
class _Tail:
    given: int | None = None
    views: list[View] = field(default_factory=list)
    checked_invariants: bool = False


@dataclass(frozen=True)
class _Job:
    script: Callable[[Run, _Tail], Awaitable[None]]
    setup: Setup
    inputs: tuple[Json, ...]
    faults: Collection[Fault]
    quirks: Quirks
    is_undisturbed: bool = False
    randomness: int = 0
    thread_id: str | None = None


class Engine:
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
        habits: Habits,
        faults: Collection[Fault],
        quirks: Quirks,
    ) -> Played:
        """Make the moves that apply, then finish the thread."""

        async def script(run: Run, tail: _Tail) -> None:
            for move in schedule.moves:
                await run.play(move)
            ending = Ending(run, habits.answers, habits.askings_max)
            tail.given = len(run.applied)
            while True:
                view = await run.settle()
                if ending.is_routine:
                    tail.views.append(view)
                if (last := ending.next_move(view)) is None:
                    break
                await run.make(last)
            if self.ready.traits.invariants and run.callers.last_read.finished:
                await _check_invariants(run)
                tail.checked_invariants = True

        return await self._perform(_Job(script, schedule.setup, habits.inputs, faults, quirks))

    async def play_exactly(
        self,
        schedule: Schedule,
        inputs: tuple[Json, ...],
        randomness: int,
        thread_id: str | None = None,
    ) -> Played:
        """Make the calls one after another, and leave the thread as they leave it.

        With the `thread_id` of an earlier run it takes new workers, which know nothing of that.
        """

        async def script(run: Run, tail: _Tail) -> None:
            view = await run.settle()
            for given in schedule.moves:
                move = run.as_asked(given, view)
                # A question that is not there means that the graph went another way this time.
                if view.busy_workers or (isinstance(move, Resume) and needs(move, view) is None):
                    return
                await run.make(move)
                view = await run.settle()

        quirks = Quirks(is_reworded=lambda question: True)
        job = _Job(script, schedule.setup, inputs, (), quirks, True, randomness, thread_id)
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

    async def _perform(self, job: _Job) -> Played:
        try:
            return await self._try_twice(job)
        except StaleWorker:
            self.pool.remembers_files = True
            await self.pool.kill_all()
            return await self._try_twice(job)

    async def _try_twice(self, job: _Job) -> Played:
        # A worker that goes once is bad luck, and never a finding. Twice is the target's doing.
        was_uninvited, began = False, time.monotonic()
        for is_repeat in (False, True):
            is_patient = is_repeat or job.is_undisturbed
            stage = await self._start(job, is_patient)
            run, tail = Run(stage, job.inputs, job.faults, job.quirks), _Tail()
            stored: tuple[Checkpoint, ...] | None = None
            try:
                if self.ready.traits.resets:
                    await stage.begin_on(WORKERS)
                await job.script(run, tail)
                if not stage.in_flight:
                    stored = await self._stored(run)
            except Unreadable:
                pass
            except WorkerLost as lost:
                is_certain = is_repeat or (lost.hangs and is_patient)
                if not self._blames_target(lost, stage, is_certain):
                    was_uninvited = not (lost.hangs and self._hangs_after)
                    await self.pool.renew()
                    continue
                was_uninvited = False
            finally:
                if stage.in_flight:
                    await self.pool.kill_all()
            break
        if is_patient:
            self.hang_time.slowest = max(self.hang_time.slowest, stage.slowest_seconds)
        self.lost_workers += was_uninvited
        self.pool.core.note_run(len(stage.trace), time.monotonic() - began)
        if stored is None or not self.ready.stock_tables:  # Else it has only just answered.
            self.database.check()  # What calls saw of a dying server is no evidence.
        given = len(run.applied) if tail.given is None else tail.given
        return Played(
            History(tuple(stage.recorder.events), stored, self.ready.keeps_lineage),
            moves=tuple(run.applied[:given]),
            ending=tuple(run.applied[given:]),
            views=tuple(tail.views),
            needed=frozenset(run.needed),
            trace=tuple(stage.trace),
            program=job.setup.program,
            thread_id=stage.thread_id,
            tool_reports=tuple(stage.recorder.tool_reports),
            checked_invariants=tail.checked_invariants,
            declared=frozenset(stage.recorder.declared),
        )

    async def _start(self, job: _Job, is_patient: bool) -> Stage:
        if self.pool.sandbox:
            await self.pool.reset_files()
            self.database.note_new_tables()
        self.pool.zygote.begin_run()
        thread_id, limit = job.thread_id or self.thread_ids.new(), self.hang_time
        stage = Stage(self.pool, self.database, job.setup, thread_id, job.randomness)
        stage.start()
        stage.may_batch, stage.lists_tools = self.ready.batches_writes, job.is_undisturbed
        stage.narrates = is_patient or bool(self._hangs_after)
        stage.hang_seconds = (
            limit.patient if is_patient else limit.hasty if self._hangs_after else limit.usual
        )
        return stage

    def _blames_target(self, lost: WorkerLost, stage: Stage, is_certain: bool) -> bool:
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
        stage.recorder.record(Stuck(f"a worker {lost}", "; ".join(details)))
        return True

    async def _stored(self, run: Run) -> tuple[Checkpoint, ...]:
        if self.ready.stock_tables:
            return self.database.stored(run.stage.thread_id)
        return (await run.read(Order("read", with_stored=True))).stored


def _errors(played: Played) -> int:
    """Those that tools raised count too, since an agent may swallow them."""
    raised = sum(isinstance(one, ToolLeft) and one.how == "raised" for one in played.tool_reports)
    ended = (event for event in played.history.events if isinstance(event, CallEnded))
    return raised + sum(event.status == "error" for event in ended)


async def _check_invariants(run: Run) -> None:
    recorder = run.stage.recorder
    effects = tuple(
        (entry.effect.name, recorder.arguments_as_given[entry.index])
        for entry in ledger(Facts(History(tuple(recorder.events), None)))
    )
    for invariant, how in (await run.read(Order("read", ledger=effects))).violations:
        recorder.record(Violated(invariant, how))
