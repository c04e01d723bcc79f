"""Runs and judges scenarios on one saver."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from thawline.fuzz.config.plan import Plan, SaverPlan
from thawline.fuzz.config.target import Target
from thawline.fuzz.driver.runner import Runner
from thawline.fuzz.driver.testbed import Testbed
from thawline.fuzz.protocol.control import SaverReady
from thawline.fuzz.savercheck.player import Record, SaverRun, play
from thawline.models.anomalies import Signature
from thawline.models.store.known import KNOWN
from thawline.models.store.linearize import Breach, check
from thawline.models.store.ops import Get, Put, SetUp
from thawline.models.store.scenario import PREVIOUS, Ask, Kill, SaverTraits, Scenario
from thawline.models.values import digest


@dataclass(frozen=True)
class Trial:
    """A scenario that has been run, with what the store model holds against it."""

    scenario: Scenario
    run: SaverRun
    breaches: list[Breach]

    def showing(self, signature: Signature) -> Breach | None:
        alike = (b for b in self.breaches if b.finding.signature.clause == signature.clause)
        return next(alike, None)


class SaverEvaluator:
    """Says what a scenario does to a saver, by a run that the store model judges."""

    def __init__(
        self, testbed: Testbed, plan: SaverPlan, traits: SaverTraits, modes: tuple[bool, ...]
    ) -> None:
        self.plan = plan
        self.traits = traits
        self.modes = modes
        self.runs = 0
        self.fingerprints: set[int] = set()
        self.on_run: Callable[[int], None] = lambda fingerprint: None
        self._testbed = testbed

    def attempt(self, scenario: Scenario, fresh: bool = False) -> Trial:
        """`fresh` is as a replay would be: on new workers, and with nothing left by other runs."""
        if scenario.use_async not in self.modes:
            scenario = replace(scenario, use_async=self.modes[0])
        run = self._play(scenario, fresh)
        if run.lost_worker:  # Once is bad luck, and never a finding.
            run = self._play(scenario, fresh)
        self.runs += 1
        self.fingerprints.add(fingerprint := digest((scenario.use_async, run.lines)))
        self.on_run(fingerprint)
        return Trial(scenario, run, judge(run, self.traits))

    def _play(self, scenario: Scenario, fresh: bool) -> SaverRun:
        raise NotImplementedError


class StoreEvaluator(SaverEvaluator):
    """Rows stay from run to run, since a saver may remember what it has stored."""

    def __init__(self, testbed: Testbed, plan: SaverPlan, runner: Runner) -> None:
        assert isinstance(runner.ready, SaverReady)
        self.opened = runner.ready
        super().__init__(testbed, plan, self.opened.offers, self.opened.modes)
        self._runner = runner
        probe = self._play(Scenario((Ask(Put(10)), Ask(Get(), "B")), self.modes[0]), False)
        put, get, *_ = probe.records if len(probe.records) > 1 else probe.records * 2
        # With tables of its own in Postgres it means to be shared, and the search will say so.
        shared = self.opened.has_tables or bool(get.outcome.items)
        self.traits = replace(self.traits, shared=shared)
        self.has_gates = any(gate.is_statement for gate in put.gates)
        """Whether a call can be held between its statements."""

    def _play(self, scenario: Scenario, fresh: bool) -> SaverRun:
        async def work() -> SaverRun:
            if fresh:
                await self._runner.pool.kill_all()
                self._runner.database.reset()
            run = await play(self._runner, scenario, self.traits)
            self._runner.database.check()  # What calls saw of a dying server is no evidence.
            return run

        return self._testbed.call(work)


@contextmanager
def store_evaluator(testbed: Testbed, saver: str) -> Iterator[StoreEvaluator]:
    with testbed.runner(Plan(Target("", saver=saver)), "saver") as runner:
        yield StoreEvaluator(testbed, SaverPlan(saver), runner)


class UpgradeEvaluator(SaverEvaluator):
    """Each run has a new database, which only the previous saver has set up."""

    def __init__(self, testbed: Testbed, plan: SaverPlan, traits: SaverTraits) -> None:
        assert plan.previous_saver
        in_both = replace(traits, methods=traits.methods & {"delete_thread"})
        super().__init__(testbed, plan, in_both, (False,))
        self.excused = 0
        """Runs that count for nothing, because the previous saver failed by itself."""
        self._both = Plan(Target(plan.previous_saver, saver=plan.saver))

    def _play(self, scenario: Scenario, fresh: bool) -> SaverRun:
        asks = [step for step in scenario.steps if isinstance(step, Ask)]
        before = tuple(step for step in asks if step.worker == PREVIOUS)
        after = tuple(step for step in asks if step.worker != PREVIOUS)
        whole = Scenario((*before, Kill(PREVIOUS), Ask(SetUp()), *after))
        with self._testbed.runner(self._both, "saver") as runner:
            control = self._testbed.call(lambda: play(runner, Scenario(before), self.traits))
            if judge(control, self.traits):
                self.excused += 1
                return SaverRun()
            return self._testbed.call(lambda: play(runner, whole, self.traits))


def judge(run: SaverRun, traits: SaverTraits) -> list[Breach]:
    """A cause ends with the disturbances before it, to tell a race from a serial bug."""
    breaches = check(run.calls(), traits) + [Breach(*stall) for stall in run.stalls]
    return [_with_circumstances(breach, run) for breach in breaches]


def _with_circumstances(breach: Breach, run: SaverRun) -> Breach:
    finding, ended = breach.finding, run.records[breach.call].ended
    earlier = [record for record in run.records if ended is None or record.began < ended]
    told = {words for record in earlier if (words := _disturbance(record))}
    if not told or finding.signature in KNOWN:
        return breach
    return Breach(finding.under(told), breach.call)


def _disturbance(record: Record) -> str:
    if record.worker == PREVIOUS:
        return "the previous saver wrote first"
    if record.fault:
        return f"{record.op.do} {'is killed' if record.fault == 'crash' else 'is disconnected'}"
    return f"{record.op.do} is held" if record.was_held else ""
