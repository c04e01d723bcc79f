"""Runs schedules for one target. Fuzzing, shrinking and replay all come through here."""

import hashlib
import itertools
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, field

from thawline.fuzz.driver.ending import Answers, Ending
from thawline.fuzz.driver.pool import Pool
from thawline.fuzz.driver.run import Run, Unreadable
from thawline.fuzz.driver.stage import HANG_SECONDS, Stage
from thawline.fuzz.driver.workers import WorkerLost
from thawline.fuzz.postgres.database import Database
from thawline.fuzz.worker.protocol import Order
from thawline.models.history import Checkpoint, History, Stuck
from thawline.models.moves import Fault, Move, Schedule, Setup, View
from thawline.models.values import Json

_thread_numbers = itertools.count()


@dataclass(frozen=True)
class Played:
    history: History
    moves: tuple[Move, ...]
    """Those of the schedule that applied."""
    ending: tuple[Move, ...]
    views: tuple[View, ...]
    """After `moves`, then after each routine move of the ending. Empty if the run broke off."""
    needed: frozenset[Fault]
    gates: int
    fingerprint: bytes
    """Equal for runs that passed the same gates in the same order, under the same faults."""


@dataclass
class _Tail:
    given: int | None = None
    views: list[View] = field(default_factory=list)


class Engine:
    def __init__(self, pool: Pool, database: Database, name: str) -> None:
        self.ready = pool.ready
        self.lost_workers = 0
        """How often a run had to be repeated because a worker went uninvited."""
        self.pool = pool
        self.database = database
        self._name = name

    def new_thread_id(self) -> str:
        return f"{self._name}_t{next(_thread_numbers):08}"

    async def play(
        self,
        schedule: Schedule,
        inputs: tuple[Json, ...],
        answers: Answers,
        faults: Collection[Fault],
    ) -> Played:
        async def script(run: Run, tail: _Tail) -> None:
            for move in schedule.moves:
                await run.play(move)
            ending = Ending(run, answers)
            tail.given = len(run.applied)
            while True:
                view = await run.settle()
                if ending.is_routine:
                    tail.views.append(view)
                if (last := ending.next_move(view)) is None:
                    return
                await run.make(last)

        return await self._perform(script, schedule.setup, inputs, faults, randomness=0)

    async def play_exactly(
        self, schedule: Schedule, inputs: tuple[Json, ...], randomness: int
    ) -> Played:
        """Make the calls one after another, and leave the thread as they leave it."""

        async def script(run: Run, tail: _Tail) -> None:
            for move in schedule.moves:
                await run.make(move)
                await run.settle()

        return await self._perform(script, schedule.setup, inputs, (), randomness)

    async def _perform(
        self,
        script: Callable[[Run, _Tail], Awaitable[None]],
        setup: Setup,
        inputs: tuple[Json, ...],
        faults: Collection[Fault],
        randomness: int,
    ) -> Played:
        # A worker that goes once is bad luck, and never a finding. Twice is the target's doing.
        for is_repeat in (False, True):
            thread_id = self.new_thread_id()
            stage = Stage(self.pool, self.database, setup, thread_id, randomness)
            run, tail = Run(stage, inputs, faults), _Tail()
            stored: tuple[Checkpoint, ...] | None = None
            self.database.renew_pooled_sessions()
            self.database.reset()
            try:
                await script(run, tail)
                if not stage.in_flight:
                    stored = await self._stored(run, thread_id)
            except Unreadable:
                pass
            except WorkerLost as lost:
                if not is_repeat:
                    self.lost_workers += 1
                    continue
                self.lost_workers -= 1
                detail = f"no answer in {HANG_SECONDS:g} s" if str(lost) == "hangs" else ""
                stage.recorder.record(Stuck(f"a worker {lost}", detail))
            finally:
                if stage.in_flight:
                    await self.pool.kill_all()
            break
        given = len(run.applied) if tail.given is None else tail.given
        return Played(
            History(tuple(stage.recorder.events), stored, self.ready.keeps_lineage),
            moves=tuple(run.applied[:given]),
            ending=tuple(run.applied[given:]),
            views=tuple(tail.views),
            needed=frozenset(run.needed),
            gates=len(stage.trace),
            fingerprint=hashlib.blake2b(
                repr((setup, stage.trace)).encode(), digest_size=8
            ).digest(),
        )

    async def _stored(self, run: Run, thread_id: str) -> tuple[Checkpoint, ...]:
        if self.ready.stock_tables:
            return self.database.stored(thread_id)
        return (await run.read(Order("read", with_stored=True))).stored
