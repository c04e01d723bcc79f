"""The workers, the clock and the calls in flight during one run."""

import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from thawline.fuzz.driver.hang_time import USUAL_SECONDS
from thawline.fuzz.driver.pool import Pool
from thawline.fuzz.driver.recorder import Recorder
from thawline.fuzz.driver.thread_ids import second_id
from thawline.fuzz.postgres.database import Database
from thawline.fuzz.protocol.control import (
    EPOCH,
    TICK_SECONDS,
    Begin,
    Drive,
    Poll,
    Progress,
    Standing,
    Surroundings,
)
from thawline.fuzz.protocol.graph import Order
from thawline.fuzz.protocol.saver import SaverOrder
from thawline.models.gates import Gate
from thawline.models.history import CallEnded
from thawline.models.moves import Setup

PAUSE_SECONDS = 1
"""Too short for any lease. A run with a pause begins this long before midnight."""

# A run with other randomness also gets another date, time of day and pace.
_OTHER_DAY_SECONDS = 3_555_557.3
_OTHER_TICK_SECONDS = 0.37


class StaleWorker(Exception):
    """A worker still uses a file that an earlier run made."""


@dataclass
class InFlight:
    """A call that has been started and has not ended."""

    worker: str
    standing: Standing | None = None
    unsent: Order | SaverOrder | None = None


class World:
    """Everything outside the app during one run. Every command to a worker goes through it."""

    def __init__(
        self, pool: Pool, database: Database, setup: Setup, thread_id: str, randomness: int
    ) -> None:
        self.recorder = Recorder()
        self.in_flight: dict[int, InFlight] = {}
        self.narrates = False
        self.hang_seconds = USUAL_SECONDS
        self.slowest_seconds = 0.0
        self.lists_tools = False
        self.preempts = False
        self.ready = pool.ready
        self.traits = pool.ready.traits
        self.cut: set[str] = set()
        self.ever_cut: set[str] = set()
        self.has_actors = False
        self.skews: Counter[str] = Counter()
        self.trace: list[tuple[int, Gate | str]] = []
        """Each gate that was passed or disturbed, in order."""
        self._pool = pool
        self._database = database
        self.setup = setup
        self.thread_id = thread_id
        self.other_thread_id = second_id(thread_id)
        self._randomness = randomness
        self._now = (
            EPOCH + randomness * _OTHER_DAY_SECONDS - PAUSE_SECONDS * bool(setup.pause_before)
        )
        self._begun: set[str] = set()
        self._lives: Counter[str] = Counter()
        self._blocked: dict[str, frozenset[str]] = {}

    @property
    def has_dead_connections(self) -> bool:
        """A pool of the user's may hand out each of those that were cut, and fail once for each."""
        return bool(self.ever_cut) and self.ready.keeps_connections

    def start(self) -> None:
        self._database.renew_pooled_sessions()
        self._database.reset()
        if self._pool.redis:
            self._pool.redis.reset()
        if self._now != EPOCH:
            self._database.backends.set_clock(self._now)

    def _branch_order(self, call: int) -> tuple[str, ...]:
        orders = self.setup.branch_orders
        return orders[min(self.recorder.turns[call], len(orders) - 1)] if orders else ()

    async def drive(
        self, call: int, until: str | int | None = None, then: str | None = None
    ) -> Progress:
        """Run a call to its end, or to the gate `until`, where the disturbance `then` strikes."""
        flight = self.in_flight[call]
        name, order, flight.unsent = flight.worker, flight.unsent, None
        others = [other.standing for number, other in self.in_flight.items() if number != call]
        progress = await self._ask(
            name,
            Drive(
                self._surroundings(name, self.recorder.threads[call]),
                call,
                order,
                until=until,
                then=then,
                patient=not any(standing and standing.can_move for standing in others),
                alone=not others,
                branch_order=self._branch_order(call),
                begin=self._begin(name),
            ),
        )
        self.trace += [(call, gate) for gate in progress.passed]
        return progress

    async def begin_on(self, names: Iterable[str]) -> None:
        """Otherwise a worker begins the run with its first call."""
        for name in names:
            await self._ask(name, Poll(self._surroundings(name), begin=self._begin(name)))

    def _begin(self, name: str) -> Begin | None:
        if name in self._begun:
            return None
        self._begun.add(name)
        variation = self.setup.variation
        return Begin(
            self.setup,
            name,
            self.thread_id,
            f"{self._randomness} {name} {self._lives[name]}" + f" {variation}" * bool(variation),
            other_thread_id=self.other_thread_id,
            preempts=self.preempts,
            tick_seconds=TICK_SECONDS + self._randomness * _OTHER_TICK_SECONDS,
            replaces_crashed=self._lives[name] > 0,
            narrates=self.narrates,
            lists_tools=self.lists_tools,
        )

    async def poll(self, passed_seconds: float = 0) -> None:
        """Learn which waiting calls have been let go by what happened in another worker."""
        names = {
            flight.worker
            for flight in self.in_flight.values()
            if passed_seconds or not (flight.standing and flight.standing.can_move)
        }
        for name in sorted(names):
            await self._ask(name, Poll(self._surroundings(name), passed_seconds))

    def advance_clock(self, seconds: float) -> None:
        self._now += seconds
        self._database.backends.set_clock(self._now)

    async def pass_time(self, seconds: float) -> None:
        """Timers and timeouts follow, too."""
        self.advance_clock(seconds)
        await self.poll(seconds)

    async def crash(self, name: str) -> None:
        await self._pool.kill(name)
        self._begun.discard(name)
        self._lives[name] += 1
        self._blocked.pop(name, None)
        self.cut.discard(name)
        self._database.backends.settle(self._surroundings(name).blocked)
        replied = {event.call for event in self.recorder.events if isinstance(event, CallEnded)}
        for number, flight in list(self.in_flight.items()):
            if flight.worker == name:
                del self.in_flight[number]
                if number not in replied:
                    self.recorder.record(CallEnded(number, "unknown", error="SIGKILL"))

    def _surroundings(self, name: str, thread: int = 0) -> Surroundings:
        elsewhere = [names for worker, names in self._blocked.items() if worker != name]
        return Surroundings(
            now=self._now,
            skew=self.skews[name],
            connected=name not in self.cut,
            effects_run=frozenset(self.recorder.effects_run[thread]),
            blocked=frozenset().union(*elsewhere),
        )

    async def _ask(self, name: str, command: Drive | Poll) -> Progress:
        worker = await self._pool.get(name)
        began = time.monotonic()
        progress = await worker.ask(command, self.hang_seconds, not self._pool.is_loading)
        self.slowest_seconds = max(self.slowest_seconds, time.monotonic() - began)
        assert isinstance(progress, Progress)
        if progress.holds_removed_file and not self._pool.remembers_files:
            raise StaleWorker
        self._now, self._blocked[name] = progress.now, progress.blocked
        self.has_actors |= progress.has_actors
        self._pool.locks_files |= progress.locks_files
        for report in progress.reports:
            self.recorder.hear(report)
        for number, flight in list(self.in_flight.items()):
            if flight.worker == name and flight.unsent is None:
                if number in progress.calls:
                    flight.standing = progress.calls[number]
                else:
                    del self.in_flight[number]
        return progress
