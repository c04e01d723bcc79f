"""Runs schedules for one target. Fuzzing, shrinking and replay all come through here."""

import hashlib
import itertools
import time
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from thawline.fuzz.driver.ending import Answers, Ending
from thawline.fuzz.driver.pool import Pool
from thawline.fuzz.driver.run import Run, Unreadable
from thawline.fuzz.driver.stage import HANG_SECONDS, Stage
from thawline.fuzz.driver.workers import WorkerLost
from thawline.fuzz.postgres.database import Database
from thawline.fuzz.targets.secrets import Secrets
from thawline.fuzz.worker.protocol import Order
from thawline.models.checks.effects import ledger
from thawline.models.checks.facts import Facts
from thawline.models.history import Checkpoint, History, Stuck, Violated
from thawline.models.moves import Fault, Move, Resume, Schedule, Setup, View, needs
from thawline.models.values import Json
from thawline.strategies.moves import WORKERS

_KNOWN_HANG_SECONDS = 1.5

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
    trace: tuple[tuple[int, str], ...]
    """Each gate that was passed, and each fault, with its call."""
    secrets: Secrets
    program: Json

    @cached_property
    def fingerprint(self) -> bytes:
        """Equal for runs that passed the same gates in the same order, under the same faults."""
        spelt = repr((self.program, list(self.trace)))
        return hashlib.blake2b(spelt.encode(), digest_size=8).digest()


@dataclass
class _Tail:
    given: int | None = None
    views: list[View] = field(default_factory=list)


class Engine:
    def __init__(self, pool: Pool, database: Database, name: str) -> None:
        self.ready = pool.ready
        self.acquaintance: Any = None
        """What the search has learnt of a user's graph, which holds for as long as the workers."""
        self.lost_workers = 0
        """How often a run had to be repeated because a worker went uninvited."""
        self.pool = pool
        self.database = database
        self._name = name
        self._hangs_after: set[str] = set()

    def new_thread_id(self) -> str:
        return f"{self._name}_t{next(_thread_numbers):08}"

    async def play(
        self,
        schedule: Schedule,
        inputs: tuple[Json, ...],
        answers: Answers,
        faults: Collection[Fault],
        askings_max: int | None,
    ) -> Played:
        """Make the moves that apply, then finish the thread."""

        async def script(run: Run, tail: _Tail) -> None:
            for move in schedule.moves:
                await run.play(move)
            ending = Ending(run, answers, askings_max)
            tail.given = len(run.applied)
            while True:
                view = await run.settle()
                if ending.is_routine:
                    tail.views.append(view)
                if (last := ending.next_move(view)) is None:
                    break
                await run.make(last)
            if self.ready.traits.has_invariants and run.callers.last_read.finished:
                await _check_invariants(run)

        return await self._perform(script, schedule.setup, inputs, faults)

    async def play_exactly(
        self, schedule: Schedule, inputs: tuple[Json, ...], randomness: int
    ) -> Played:
        """Make the calls one after another, and leave the thread as they leave it."""

        async def script(run: Run, tail: _Tail) -> None:
            view = await run.settle()
            for move in schedule.moves:
                # A question that is not there means that the graph went another way this time.
                if view.busy_workers or (isinstance(move, Resume) and needs(move, view) is None):
                    return
                await run.make(move)
                view = await run.settle()

        return await self._perform(script, schedule.setup, inputs, (), randomness)

    async def _perform(
        self,
        script: Callable[[Run, _Tail], Awaitable[None]],
        setup: Setup,
        inputs: tuple[Json, ...],
        faults: Collection[Fault],
        randomness: int = 0,
    ) -> Played:
        # A worker that goes once is bad luck, and never a finding. Twice is the target's doing.
        was_uninvited, began = False, time.monotonic()
        for is_repeat in (False, True):
            stage = Stage(self.pool, self.database, setup, self.new_thread_id(), randomness)
            run, tail = Run(stage, inputs, faults), _Tail()
            stored: tuple[Checkpoint, ...] | None = None
            self.pool.zygote.trim_output()
            stage.start()
            # Once a hang is certain, meeting it again must not cost the whole wait.
            is_hasty = bool(self._hangs_after) and not is_repeat
            stage.may_batch = self.ready.batches_writes
            stage.narrates = is_repeat or is_hasty
            stage.hang_seconds = _KNOWN_HANG_SECONDS if is_hasty else HANG_SECONDS
            try:
                if self.ready.traits.resets:
                    await stage.begin_on(WORKERS)
                await script(run, tail)
                if not stage.in_flight:
                    stored = await self._stored(run)
            except Unreadable:
                pass
            except WorkerLost as lost:
                if not self._blames_target(lost, stage, is_repeat):
                    was_uninvited = not (is_hasty and lost.hangs)
                    await self.pool.renew()
                    continue
                was_uninvited = False
            finally:
                if stage.in_flight:
                    await self.pool.kill_all()
            break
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
            secrets=self.ready.traits.secrets,
            trace=tuple(stage.trace),
            program=setup.program,
        )

    def _blames_target(self, lost: WorkerLost, stage: Stage, is_repeat: bool) -> bool:
        """If so, the history says where the worker went."""
        where = self.pool.zygote.last_narrated()
        if not (is_repeat or (lost.hangs and where in self._hangs_after)):
            return False
        if lost.hangs and where:
            self._hangs_after.add(where)
        details = [f"after `{where}`"] if where else []
        # The whole wait is what showed this hang, even if a later run waits less for it.
        details += [f"no answer in {HANG_SECONDS:g} s"] if lost.hangs else []
        stage.recorder.record(Stuck(f"a worker {lost}", "; ".join(details)))
        return True

    async def _stored(self, run: Run) -> tuple[Checkpoint, ...]:
        if self.ready.stock_tables:
            return self.database.stored(run.stage.thread_id)
        return (await run.read(Order("read", with_stored=True))).stored


async def _check_invariants(run: Run) -> None:
    recorder = run.stage.recorder
    effects = tuple(entry.effect for entry in ledger(Facts(History(tuple(recorder.events), None))))
    for invariant, how in (await run.read(Order("read", ledger=effects))).violations:
        recorder.record(Violated(invariant, how))
