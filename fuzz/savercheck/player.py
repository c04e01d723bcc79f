"""Plays one scenario on real workers, and keeps its history."""

from dataclasses import dataclass, field, replace
from itertools import count
from typing import Literal

import trio

from thawline.fuzz.cases.saver_story import spell, spell_outcome
from thawline.fuzz.driver.processes import WorkerLost
from thawline.fuzz.driver.runner import Runner
from thawline.fuzz.driver.world import InFlight, World
from thawline.fuzz.protocol.control import SaverReady
from thawline.fuzz.protocol.saver import Sent
from thawline.fuzz.savercheck.callers import SaverCallers
from thawline.models.anomalies import Finding
from thawline.models.gates import Gate
from thawline.models.moves import Setup
from thawline.models.store import ops
from thawline.models.store.history import Outcome, SaverCall
from thawline.models.store.known import LIST_HOLDS_LOCK
from thawline.models.store.scenario import PREVIOUS, Ask, Kill, Release, SaverTraits, Scenario

# Postgres looks for a deadlock after one real second, and a saver may then try again.
_DEADLOCK_SECONDS = 1.2
_WAKINGS_MAX = 6
_HELD = {
    "reply": "before it returns",
    "chunk": "as it yields an item",
    "lock": "after it releases a lock",
}


@dataclass(frozen=True)
class StoryLine:
    """One line of a run's story."""

    call: int | None
    worker: str
    text: str
    kind: Literal["call", "gate", "fault", "reply"]


@dataclass
class Record:
    """A call in the making. Calls count from 0, in the order of their start."""

    op: ops.Op
    worker: str
    step: int | None
    """None for the reads that end a run."""
    began: int
    ended: int | None = None
    outcome: Outcome = field(default_factory=lambda: Outcome("unknown"))
    gates: list[Gate] = field(default_factory=list)
    held_at: Gate | None = None
    was_held: bool = False
    waited: bool = False
    fault: Literal["", "crash", "partition"] = ""


@dataclass
class SaverRun:
    """The calls of one scenario, and its story."""

    records: list[Record] = field(default_factory=list)
    lines: list[StoryLine] = field(default_factory=list)
    stalls: list[tuple[Finding, int]] = field(default_factory=list)
    """What the store model cannot see: calls that waited, each with its number."""
    lost_worker: bool = False

    def calls(self) -> list[SaverCall]:
        never = count(10**6)
        return [
            SaverCall(
                one.op, one.began, next(never) if one.ended is None else one.ended, one.outcome
            )
            for one in self.records
        ]


async def play(runner: Runner, scenario: Scenario, traits: SaverTraits) -> SaverRun:
    player = _Player(runner, scenario, traits)
    try:
        await player.play()
    except WorkerLost as lost:
        player.run.lost_worker = True
        player.stall(f"a worker {lost}", player.driven)
        await runner.pool.renew()
    finally:
        if player.world.in_flight:
            await runner.pool.kill_all()
    return player.run


class _Player:
    """Makes the steps that apply, then reads everything back."""

    def __init__(self, runner: Runner, scenario: Scenario, traits: SaverTraits) -> None:
        setup = Setup(use_async=scenario.use_async)
        self.world = World(runner.pool, runner.database, setup, runner.thread_ids.new(), 0)
        self.run = SaverRun()
        self.driven = 0
        self._scenario = scenario
        self._traits = traits
        self._has_tables = isinstance(runner.ready, SaverReady) and runner.ready.has_tables
        self._callers = SaverCallers()
        self._moments = count()
        self._alive: set[str] = set()

    async def play(self) -> None:
        for index, step in enumerate(self._scenario.steps):
            match step:
                case Ask() if self._applies(step.op):
                    await self._ask(step, index)
                case Release() if movable := self._movable():
                    await self._drive(movable[0], step.at)
                case Kill() if step.worker in self._alive:
                    await self._kill(step.worker)
        if await self._release_all():
            for step in self._readings():
                await self._ask(step, None)
                if not await self._release_all():
                    break

    def stall(self, cause: str, call: int) -> None:
        op = self.run.records[call].op
        finding = Finding("stuck-thread", op.do, cause, f"{spell(op)} returns", "it does not")
        self.run.stalls.append((finding, call))

    def _applies(self, op: ops.Op) -> bool:
        earlier = [record.op for record in self.run.records]
        match op:
            case ops.Put() | ops.PutWrites():
                claims = (r.op for r in self.run.records if r.outcome.status == "ok")
                return op.owner is None or ops.Claim(op.owner, op.thread) in claims
            case ops.CopyThread() if any(
                op.to in (getattr(other, "to", None), getattr(other, "thread", None))
                for other in earlier
                if isinstance(other, ops.Write)
            ):
                return False  # Nothing says what a copy onto a thread in use does.
            case ops.Get() | ops.List():
                return not self._traits.shallow or op.checkpoint is None
            case ops.SetUp():
                return not self.world.in_flight
            case ops.Claim() | ops.RunGraph():
                return True
        return op.do in self._traits.methods

    async def _ask(self, step: Ask, index: int | None) -> None:
        number, worker = len(self.run.records), step.worker
        request = replace(self._callers.request(number, step.op), previous=worker == PREVIOUS)
        self.run.records.append(Record(request.op, worker, index, next(self._moments)))
        self.run.lines.append(StoryLine(number, worker, spell(request.op), "call"))
        self.world.in_flight[number] = InFlight(worker, unsent=request)
        self._alive.add(worker)
        reached = await self._drive(number, step.at, step.then)
        if reached and step.then != "freeze":
            self.run.records[number].fault = step.then
            if step.then == "partition":  # Whether it raises or recovers, it must not lie.
                await self._drive(number, None)
            await self._kill(worker)

    async def _drive(self, number: int, at: int | None, then: str = "freeze") -> bool:
        world, record = self.world, self.run.records[number]
        self.driven, record.held_at = number, None
        how = "partition" if then == "partition" else "freeze"
        progress = await world.drive(number, at or None, how if at else None)
        record.gates += progress.passed
        for gate in progress.passed:
            if gate.is_statement or gate.kind == "chunk":
                text = gate.operation or "yields an item"
                self.run.lines.append(StoryLine(number, record.worker, text, "gate"))
        if reached := progress.reached:
            record.held_at, record.was_held = reached, True
            what = "loses its connection" if then == "partition" else "is held"
            text = f"{record.op.do} {what} {_HELD.get(reached.kind, f'before {reached.operation}')}"
            self.run.lines.append(StoryLine(number, record.worker, text, "fault"))
        self._listen()
        if number in world.in_flight and record.ended is None and not progress.reached:
            self.run.lines.append(
                StoryLine(number, record.worker, f"{record.op.do} waits", "fault")
            )
            record.waited = True
            self._check_for_lock_in_list(number)
        if world.in_flight:
            await world.poll()
        return reached is not None

    def _check_for_lock_in_list(self, number: int) -> None:
        records = self.run.records
        others = [records[other] for other in self.world.in_flight if other != number]
        places = [(other.worker, other.held_at and other.held_at.kind) for other in others]
        if places == [(records[number].worker, "chunk")]:
            expected = f"{spell(records[number].op)} returns"
            finding = Finding(*LIST_HOLDS_LOCK, expected, "it waits until the list is closed")
            self.run.stalls.append((finding, number))

    def _listen(self) -> None:
        while self.world.recorder.saver_reports:
            event = self.world.recorder.saver_reports.popleft()
            if isinstance(event, Sent):
                self._callers.note(event)
            else:
                record = self.run.records[event.call]
                record.ended, record.outcome = next(self._moments), self._callers.hear(event)
                text = f"{record.op.do} {spell_outcome(record.op, record.outcome)}"
                self.run.lines.append(StoryLine(event.call, record.worker, text, "reply"))

    async def _kill(self, worker: str) -> None:
        self.run.lines.append(StoryLine(None, worker, "SIGKILL", "fault"))
        self._alive.discard(worker)
        await self.world.crash(worker)
        for record in self.run.records:
            if record.worker == worker and record.ended is None:
                record.ended, record.fault = next(self._moments), record.fault or "crash"
        await self.world.poll()

    def _movable(self) -> list[int]:
        flights = self.world.in_flight.items()
        return [number for number, one in flights if one.standing and one.standing.can_move]

    async def _release_all(self) -> bool:
        world, wakings = self.world, 0
        # A call that has replied may have left a thread of the saver's at work.
        while waiting := [n for n in world.in_flight if self.run.records[n].ended is None]:
            if movable := self._movable():
                await self._drive(movable[0], None)
                continue
            standings = {n: world.in_flight[n].standing for n in waiting}
            sleepers = [n for n, standing in standings.items() if standing and standing.sleeps]
            wakings += 1
            if sleepers and wakings <= _WAKINGS_MAX:
                await self._drive(sleepers[wakings % len(sleepers)], None)
                continue
            if len(waiting) > 1:
                await trio.sleep(_DEADLOCK_SECONDS)
                await world.poll()
            if not self._movable():
                self.stall("it waits for ever", waiting[0])
                return False
        return True

    def _readings(self) -> list[Ask]:
        """Everything once, and each tip from every worker, since each may have a cache."""
        records = self.run.records
        puts = [r.op for r in records if isinstance(r.op, ops.Put)]
        lanes = dict.fromkeys((put.thread, put.ns) for put in puts)
        threads = [thread for thread, _ in lanes]
        threads += [r.op.to for r in records if isinstance(r.op, ops.CopyThread)]
        workers = sorted(self._alive - {PREVIOUS}) or ["A"]
        if all(record.worker == PREVIOUS for record in records):
            workers = [PREVIOUS]
        steps = [Ask(ops.List(thread), workers[-1]) for thread in dict.fromkeys(threads)]
        steps += [Ask(ops.Get(None, *lane), worker) for lane in lanes for worker in workers]
        erased = dict.fromkeys(getattr(r.op, "thread", "") for r in records if ops.erases(r.op))
        if erased and self._has_tables and self._is_tidy():
            steps += [Ask(ops.Leftovers(thread), workers[-1]) for thread in erased]
        return steps

    def _is_tidy(self) -> bool:
        """A write that was cut short, or that raced, may leave rows that nobody can reach."""
        calls = self.run.calls()
        writes = [call for call in calls if isinstance(call.op, ops.Write)]
        return not any(
            (call.outcome.status != "ok" and not ops.erases(call.op))
            or any(call.overlaps(other) for other in writes)
            for call in writes
        )
