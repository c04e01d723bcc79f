"""Plays one scenario on the engine's stage, and keeps its history."""

from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any, Literal, cast

import trio

from thawline.fuzz.driver.engine import Engine
from thawline.fuzz.driver.stage import InFlight, Stage
from thawline.fuzz.driver.workers import WorkerLost
from thawline.fuzz.gate.caller import Callers
from thawline.fuzz.gate.story import spell, spell_outcome
from thawline.fuzz.gate.wire import YIELDED, Opened, Replied, Sent
from thawline.models.anomalies import Finding
from thawline.models.moves import Disturb, Gate, Setup
from thawline.models.store import ops
from thawline.models.store.history import Call, Outcome
from thawline.models.store.known import LIST_HOLDS_LOCK
from thawline.models.store.scenario import PREVIOUS, Ask, Kill, Release, Scenario, Traits

# Postgres looks for a deadlock after one real second, and a saver may then try again.
_DEADLOCK_SECONDS = 1.2
_WAKINGS_MAX = 6


@dataclass(frozen=True)
class Beat:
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
class Run:
    records: list[Record] = field(default_factory=list)
    beats: list[Beat] = field(default_factory=list)
    stalls: list[tuple[Finding, int]] = field(default_factory=list)
    """What the store model cannot see: calls that waited, each with its number."""
    applied: int = 0
    """How many holds were reached."""
    lost_worker: bool = False

    def calls(self) -> list[Call]:
        never = count(10**6)
        return [
            Call(one.op, one.began, next(never) if one.ended is None else one.ended, one.outcome)
            for one in self.records
        ]


async def play(engine: Engine, scenario: Scenario, traits: Traits) -> Run:
    player = _Player(engine, scenario, traits)
    try:
        await player.play()
    except WorkerLost as lost:
        player.run.lost_worker = True
        player.stall(f"a worker {lost}", player.driven)
        await engine.pool.renew()
    finally:
        if player.stage.in_flight:
            await engine.pool.kill_all()
    return player.run


class _Player:
    def __init__(self, engine: Engine, scenario: Scenario, traits: Traits) -> None:
        setup = Setup(use_async=scenario.use_async)
        self.stage = Stage(engine.pool, engine.database, setup, engine.thread_ids.new(), 0)
        self.run = Run()
        self.driven = 0
        self._scenario = scenario
        self._traits = traits
        self._has_tables = cast(Opened, engine.ready).has_tables
        self._callers = Callers()
        self._moments = count()
        self._heard = 0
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
                return not self.stage.in_flight
            case ops.Claim() | ops.RunGraph():
                return True
        return op.do in self._traits.methods

    async def _ask(self, step: Ask, index: int | None) -> None:
        number, worker = len(self.run.records), step.worker
        request = replace(self._callers.request(number, step.op), previous=worker == PREVIOUS)
        self.run.records.append(Record(request.op, worker, index, next(self._moments)))
        self.run.beats.append(Beat(number, worker, spell(request.op), "call"))
        self.stage.in_flight[number] = InFlight(worker, unsent=cast(Any, request))
        self._alive.add(worker)
        reached = await self._drive(number, step.at, step.then)
        if reached and step.then != "freeze":
            self.run.records[number].fault = step.then
            if step.then == "partition":  # Whether it raises or recovers, it must not lie.
                await self._drive(number, None)
            await self._kill(worker)

    async def _drive(self, number: int, at: int | None, then: str = "freeze") -> bool:
        stage, record = self.stage, self.run.records[number]
        self.driven, record.held_at = number, None
        how: Any = "partition" if then == "partition" else "freeze"
        progress = await stage.drive(number, Disturb(how, str(at)) if at else None)
        passed = progress.passed[:-1] if progress.reached else progress.passed
        record.gates += passed
        for gate in passed:
            if gate.kind in ("sql", "chunk"):
                self.run.beats.append(Beat(number, record.worker, gate.label, "gate"))
        if progress.reached:
            self.run.applied += 1
            record.held_at = gate = progress.passed[-1]
            record.was_held = True
            where = {"reply": "before it returns", "chunk": f"as it {YIELDED}", "node": gate.label}
            what = "loses its connection" if then == "partition" else "is held"
            text = f"{record.op.do} {what} {where.get(gate.kind, f'before {gate.label}')}"
            self.run.beats.append(Beat(number, record.worker, text, "fault"))
        self._listen()
        if number in stage.in_flight and record.ended is None and not progress.reached:
            self.run.beats.append(Beat(number, record.worker, f"{record.op.do} waits", "fault"))
            record.waited = True
            self._check_for_lock_in_list(number)
        if stage.in_flight:
            await stage.poll()
        return progress.reached

    def _check_for_lock_in_list(self, number: int) -> None:
        records = self.run.records
        others = [records[other] for other in self.stage.in_flight if other != number]
        places = [(other.worker, other.held_at and other.held_at.kind) for other in others]
        if places == [(records[number].worker, "chunk")]:
            expected = f"{spell(records[number].op)} returns"
            finding = Finding(*LIST_HOLDS_LOCK, expected, "it waits until the list is closed")
            self.run.stalls.append((finding, number))

    def _listen(self) -> None:
        events: list[Any] = self.stage.recorder.events
        for event in events[self._heard :]:
            if isinstance(event, Sent):
                self._callers.note(event)
            elif isinstance(event, Replied):
                record = self.run.records[event.call]
                record.ended, record.outcome = next(self._moments), self._callers.hear(event)
                text = f"{record.op.do} {spell_outcome(record.op, record.outcome)}"
                self.run.beats.append(Beat(event.call, record.worker, text, "reply"))
        self._heard = len(events)

    async def _kill(self, worker: str) -> None:
        self.run.beats.append(Beat(None, worker, "SIGKILL", "fault"))
        self._alive.discard(worker)
        await self.stage.crash(worker)
        for record in self.run.records:
            if record.worker == worker and record.ended is None:
                record.ended, record.fault = next(self._moments), record.fault or "crash"
        await self.stage.poll()

    def _movable(self) -> list[int]:
        flights = self.stage.in_flight.items()
        return [number for number, one in flights if one.standing and one.standing.can_move]

    async def _release_all(self) -> bool:
        stage, wakings = self.stage, 0
        # A call that has replied may have left a thread of the saver's at work.
        while waiting := [n for n in stage.in_flight if self.run.records[n].ended is None]:
            if movable := self._movable():
                await self._drive(movable[0], None)
                continue
            standings = {n: stage.in_flight[n].standing for n in waiting}
            sleepers = [n for n, standing in standings.items() if standing and standing.sleeps]
            wakings += 1
            if sleepers and wakings <= _WAKINGS_MAX:
                await self._drive(sleepers[wakings % len(sleepers)], None)
                continue
            if len(waiting) > 1:
                await trio.sleep(_DEADLOCK_SECONDS)
                await stage.poll()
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
