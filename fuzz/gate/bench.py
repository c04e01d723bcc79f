"""Runs and judges scenarios on one saver."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import cast

from thawline.fuzz.driver.engine import Engine
from thawline.fuzz.driver.lab import Lab
from thawline.fuzz.gate.judge import clause, judge
from thawline.fuzz.gate.run import Run, play
from thawline.fuzz.gate.wire import STORE_HOST, Opened
from thawline.fuzz.targets.target import Target
from thawline.models.anomalies import Signature
from thawline.models.store.linearize import Breach
from thawline.models.store.ops import Get, Put, SetUp
from thawline.models.store.scenario import PREVIOUS, Ask, Kill, Scenario, Traits


@dataclass(frozen=True)
class Trial:
    scenario: Scenario
    run: Run
    breaches: list[Breach]

    def showing(self, signature: Signature) -> Breach | None:
        alike = (b for b in self.breaches if clause(b.finding.signature) == clause(signature))
        return next(alike, None)


class Bench:
    def __init__(self, lab: Lab, traits: Traits, modes: tuple[bool, ...]) -> None:
        self.traits = traits
        self.modes = modes
        self.runs = 0
        self.schedules: set[int] = set()
        self._lab = lab

    def attempt(self, scenario: Scenario, fresh: bool = False) -> Trial:
        """`fresh` is as a replay would be: on new workers, and with nothing left by other runs."""
        if scenario.use_async not in self.modes:
            scenario = replace(scenario, use_async=self.modes[0])
        run = self._play(scenario, fresh)
        if run.lost_worker:  # Once is bad luck, and never a finding.
            run = self._play(scenario, fresh)
        self.runs += 1
        self.schedules.add(hash((scenario.use_async, *run.beats)))
        return Trial(scenario, run, judge(run, self.traits))

    def _play(self, scenario: Scenario, fresh: bool) -> Run:
        raise NotImplementedError


class StoreBench(Bench):
    """Rows stay from run to run, since a saver may remember what it has stored."""

    def __init__(self, lab: Lab, engine: Engine) -> None:
        self.opened = cast(Opened, engine.ready)
        super().__init__(lab, self.opened.offers, self.opened.modes)
        self._engine = engine
        probe = self._play(Scenario((Ask(Put(10)), Ask(Get(), "B")), self.modes[0]), False)
        put, get, *_ = probe.records if len(probe.records) > 1 else probe.records * 2
        # With tables of its own in Postgres it means to be shared, and the search will say so.
        shared = self.opened.has_tables or bool(get.outcome.items)
        self.traits = replace(self.traits, shared=shared)
        self.has_gates = any(gate.kind == "sql" for gate in put.gates)
        """Whether a call can be held between its statements."""

    def _play(self, scenario: Scenario, fresh: bool) -> Run:
        async def work() -> Run:
            if fresh:
                await self._engine.pool.kill_all()
                self._engine.database.reset()
            run = await play(self._engine, scenario, self.traits)
            self._engine.database.check()  # What calls saw of a dying server is no evidence.
            return run

        return self._lab.call(work)


@contextmanager
def store_bench(lab: Lab, saver: str) -> Iterator[StoreBench]:
    with lab.engine(Target("", saver=saver), host=STORE_HOST) as engine:
        yield StoreBench(lab, engine)


class UpgradeBench(Bench):
    """Each run has a new database, which only the previous saver has set up."""

    def __init__(self, lab: Lab, saver: str, previous: str, traits: Traits) -> None:
        super().__init__(lab, traits, (False,))
        self.excused = 0
        """Runs that count for nothing, because the previous saver failed by itself."""
        self._target = Target(previous, saver=saver)

    def _play(self, scenario: Scenario, fresh: bool) -> Run:
        asks = [step for step in scenario.steps if isinstance(step, Ask)]
        before = tuple(step for step in asks if step.worker == PREVIOUS)
        after = tuple(step for step in asks if step.worker != PREVIOUS)
        whole = Scenario((*before, Kill(PREVIOUS), Ask(SetUp()), *after))
        with self._lab.engine(self._target, host=STORE_HOST) as engine:
            control = self._lab.call(lambda: play(engine, Scenario(before), self.traits))
            if judge(control, self.traits):
                self.excused += 1
                return Run()
            return self._lab.call(lambda: play(engine, whole, self.traits))
