"""What the levels of one search on a saver share: its counts, its clock and its findings."""

import time
from collections.abc import Iterator
from itertools import islice

from thawline.fuzz.cases.case import Case, Cases
from thawline.fuzz.config.limits import Limits
from thawline.fuzz.config.plan import LEVELS, Level, SaverPlan
from thawline.fuzz.coverage.saver import RUNS_MIN, SaverCoverage
from thawline.fuzz.driver.testbed import Testbed
from thawline.fuzz.events import Emit
from thawline.fuzz.savercheck import scenarios
from thawline.fuzz.savercheck.evaluator import SaverEvaluator, Trial
from thawline.fuzz.savercheck.recording import record
from thawline.fuzz.savercheck.shrink import ScenarioShrinker, serialisations
from thawline.fuzz.search.budget import Budget
from thawline.fuzz.search.findings import Findings, Suspect
from thawline.models.anomalies import Signature
from thawline.models.store import ops
from thawline.models.store.scenario import Scenario


class Enough(Exception):
    """As many new findings as were asked for have been reported."""


class SaverSearch:
    """Runs scenarios on behalf of the levels, and pursues what they show."""

    def __init__(
        self, testbed: Testbed, plan: SaverPlan, limits: Limits, emit: Emit, cases: Cases
    ) -> None:
        self.testbed = testbed
        self.plan = plan
        self.limits = limits
        self.seed = limits.shard.seed(limits.seed)
        self.cases = [case for _, case in cases]
        self.budget = Budget(limits)
        self.findings = Findings(testbed, self.budget, emit, plan.saver)
        with_case = {case.finding.signature for case in self.cases if case.finding}
        without_case = limits.known - with_case if plan.levels == LEVELS else set()
        self.coverage = SaverCoverage(plan, without_case=set(without_case))
        self.results = self.coverage.results
        self.runs = 0
        self.fingerprints: set[int] = set()
        self._emit = emit

    def count_run(self, fingerprint: int) -> None:
        self.runs += 1
        self.fingerprints.add(fingerprint)
        self._emit(self.findings.progress(self.runs, self.fingerprints, fingerprint))

    def note_replayed(self, case: Case) -> None:
        if case.finding and case.finding.signature in self.limits.known:
            self.coverage.replayed.add(case.finding.signature)

    def is_owed_runs(self, level: Level, runs: int) -> bool:
        """With no limit from the user, a slow machine takes longer rather than test less."""
        return self.limits.is_default and runs < RUNS_MIN[level]

    def set_deadline(self) -> None:
        """The default time bounds each run with its shrinking, and not the whole search."""
        self.testbed.deadline = self.budget.ends_at
        if self.limits.is_default and self.limits.seconds:
            self.testbed.deadline = time.monotonic() + self.limits.seconds

    def attempt(self, evaluator: SaverEvaluator, level: Level, scenario: Scenario) -> Trial:
        self.set_deadline()
        trial, calls = evaluator.attempt(scenario), self.coverage.calls
        self.results[level].runs += 1
        for one in trial.run.records:
            is_method = not isinstance(one.op, ops.Leftovers | ops.RunGraph | ops.Claim)
            if is_method and one.outcome.status == "ok":
                calls[one.op.do] = calls.get(one.op.do, 0) + 1
        return trial

    def turns(
        self, evaluator: SaverEvaluator, level: Level, source: scenarios.Source
    ) -> Iterator[Trial]:
        """Each step runs the source's next scenario."""

        def trials() -> Iterator[Trial]:
            steps = next(source)
            while True:
                use_async = evaluator.modes[self.results[level].runs % len(evaluator.modes)]
                trial = self.attempt(evaluator, level, Scenario(steps, use_async))
                self.examine(evaluator, trial)
                yield trial
                steps = source.send(trial.run)

        return islice(trials(), self.limits.runs)

    def examine(self, evaluator: SaverEvaluator, trial: Trial, is_shrunk: bool = False) -> None:
        """Shrink and report whatever `trial` shows that has not been reported yet."""
        findings, undisturbed = self.findings, list[Trial]()
        for signature in (breach.finding.signature for breach in trial.breaches):
            if findings.is_muted(signature):
                continue
            if is_shrunk and findings.is_known(signature):
                findings.report(record(evaluator, trial, trial.showing(signature)))
                continue
            if signature.clause in findings.muted:  # The disturbances may have no part in it.
                undisturbed = undisturbed or list(map(evaluator.attempt, serialisations(trial)))
                if any(one.showing(signature) for one in undisturbed):
                    continue
            self.pursue(signature, ScenarioShrinker(evaluator, signature, trial))

    def pursue(self, signature: Signature, suspect: Suspect) -> None:
        self.findings.add(signature, suspect)
        if not self.findings.pursue(signature):
            self.findings.muted.discard(signature)  # Another run may show it for good.
        self.stop_if_enough()

    def stop_if_enough(self) -> None:
        if self.findings.has_enough():
            raise Enough
