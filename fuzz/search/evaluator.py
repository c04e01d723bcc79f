"""Runs and judges schedules, and goes to the workers only for one that is new."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from thawline.fuzz.apps import known_issues
from thawline.fuzz.apps.known_issues import Situation
from thawline.fuzz.cases.case import GraphCase
from thawline.fuzz.cases.recording import record_case
from thawline.fuzz.config.plan import Plan
from thawline.fuzz.config.target import is_users
from thawline.fuzz.driver.player import Quirks
from thawline.fuzz.driver.runner import Runner
from thawline.fuzz.driver.testbed import Testbed
from thawline.fuzz.search.cache import RunCache, RunSummary
from thawline.fuzz.search.oracle.alternatives import Alternatives
from thawline.fuzz.search.oracle.app_model import AppModel, built_in
from thawline.fuzz.search.oracle.first_runs import FirstRuns
from thawline.fuzz.search.oracle.learned_model import LearnedModel
from thawline.fuzz.search.oracle.paths import Paths, find_paths
from thawline.fuzz.search.oracle.serial import SerialOracle
from thawline.models.anomalies import Finding, Signature
from thawline.models.apps.catalog import App
from thawline.models.apps.signatures import without_names
from thawline.models.judge import Judgement, judge
from thawline.models.moves import OtherThread, Schedule, Setup, Thaw, running_call
from thawline.models.run import Run
from thawline.models.values import canonical
from thawline.strategies.moves import Menu, Options

_OPTIONS_KEPT_MAX = 200
_OTHER_THREADS = 3


class GraphEvaluator:
    """Says what a schedule does to a graph: from the cache, or by a run that the checks judge."""

    tries_guards = True
    """Whether to learn which guard stops a finding."""

    def __init__(self, testbed: Testbed, runner: Runner, plan: Plan) -> None:
        self.plan = plan
        self.names_known_issues = False
        self.runs = 0
        self.fingerprints: set[int] = set()
        self.programs: set[int] = set()
        self.unknowns: Counter[str] = Counter()
        self.on_run: Callable[[Run, RunSummary], None] = lambda played, summary: None
        self.testbed = testbed
        self.runner = runner
        self.cache = RunCache()
        self._options: dict[int, tuple[RunSummary, Options]] = {}
        """By the summary's id, which is its own for as long as it is kept here."""
        self._model: tuple[object, AppModel] | None = None
        self._alternatives = Alternatives(testbed, runner)
        self._oracles: list[SerialOracle] = []
        """Those that the latest judgement could consult."""
        self._believed: set[Signature] = set()
        self.first_runs: FirstRuns | None = None
        """For a user's graph."""
        if is_users(plan.target.app):
            self.first_runs = runner.first_runs = runner.first_runs or FirstRuns(
                testbed, runner, plan
            )

    def model(self, setup: Setup) -> AppModel:
        if self.first_runs:
            return self.first_runs.model(setup.conversation)
        if self._model is None or self._model[0] != setup.program:
            self._model = setup.program, built_in(self.plan.target, setup)
        return self._model[1]

    def paths(self, setup: Setup) -> Paths:
        model = self.model(setup)
        if isinstance(model, LearnedModel):
            return model.paths
        return find_paths(model.reference, model.inputs, model.answers)

    def fitted(self, setup: Setup) -> Setup:
        """With the other kind of call, if the app cannot take this one."""
        self.model(setup)
        works = self.runner.ready.async_ if setup.use_async else self.runner.ready.sync
        return setup if works else replace(setup, use_async=not setup.use_async)

    def options(self, summary: RunSummary) -> Options:
        if summary.view is None:
            return {}
        setup, moves = summary.schedule.setup, summary.schedule.moves
        if id(summary) not in self._options:
            if len(self._options) == _OPTIONS_KEPT_MAX:
                del self._options[next(iter(self._options))]
            menu = Menu(frozenset(self.plan.faults), self.model(setup).answers, setup.use_async)
            options = menu.options(summary.view, moves[-1] if moves else None)
            if moves and moves[-1].do == "freeze" and "thaw" in options:
                # To thaw the call that was only just frozen is not to have frozen it.
                options["thaw"] = [m for m in options["thaw"] if m != Thaw(running_call(moves))]
            self._options[id(summary)] = summary, options
        return self._options[id(summary)][1]

    def serial_calls(self, setup: Setup) -> int:
        """About how many calls it takes to get through all the inputs."""
        by_first_turn = len(self.visit(Schedule(setup)).ending) * len(self.model(setup).inputs)
        return max(by_first_turn, len(self.paths(setup).scripts[0]) if self.first_runs else 0)

    def visit(self, schedule: Schedule) -> RunSummary:
        self.testbed.check()
        if (summary := self.cache.get(schedule)) is None:
            played, findings = self.run(schedule)
            summary = self.cache.add(schedule, played, findings)
            self.on_run(played, summary)
        return summary

    def confirm(self, schedule: Schedule, signature: Signature) -> GraphCase | None:
        """Run it once more on real workers. None if it does not show this finding."""
        played, findings = self.run(schedule)
        again = next((finding for finding in findings if finding.signature == signature), None)
        return record_case(self.plan, schedule.setup, played, again) if again else None

    def run(self, schedule: Schedule) -> tuple[Run, list[Finding]]:
        """On real workers, whatever the cache holds."""
        played, judgement = self.play_and_judge(schedule)
        if self.first_runs and (doubtful := self._doubtful(judgement) - self._believed):
            judgement = self._check_on_other_threads(schedule, played, doubtful) or judgement
        self.runs += 1
        self.fingerprints.add(played.fingerprint)
        self.unknowns.update(judgement.unknowns)
        findings = [f for f in judgement.findings if f.breaks(self.plan.contract)]
        if schedule.setup.program is None:
            return played, findings
        self.programs.add(hash(canonical(schedule.setup.program)))
        findings = without_names(findings)
        if findings and self.names_known_issues:
            findings = known_issues.named(findings, Situation.of(schedule.setup, played.history))
        return played, findings

    def play_and_judge(self, schedule: Schedule) -> tuple[Run, Judgement]:
        model, other = self.model(schedule.setup), self._other_model(schedule)
        quirks = model.quirks if isinstance(model, LearnedModel) else Quirks()
        played = self.testbed.call(
            partial(self.runner.play, schedule, model, self.plan.faults, quirks, other)
        )
        return played, self._judge(schedule, played)

    def _other_model(self, schedule: Schedule) -> AppModel | None:
        if not any(isinstance(move, OtherThread) for move in schedule.moves):
            return None
        if self.first_runs:
            return self.first_runs.other_model(schedule.setup.conversation)
        app = self.model(schedule.setup)
        assert isinstance(app, App)
        return replace(app, inputs=app.inputs[1:2] or app.inputs)

    def _doubtful(self, judgement: Judgement) -> set[Signature]:
        counted = (one.signature for one in judgement.findings if one.breaks(self.plan.contract))
        return set(counted) & judgement.by_value

    def _check_on_other_threads(
        self, schedule: Schedule, played: Run, doubtful: set[Signature]
    ) -> Judgement | None:
        """What only one thread id shows may be how the app treats that id. If so, judge again."""
        again = (self.play_and_judge(schedule)[1] for _ in range(_OTHER_THREADS))
        if all(doubtful <= self._doubtful(judgement) for judgement in again):
            self._believed |= doubtful
            return None
        self._judge(schedule, played)
        for oracle in self._oracles:
            oracle.refine_under(played.thread_id)
        return self._judge(schedule, played)

    def _judge(self, schedule: Schedule, played: Run) -> Judgement:
        """Before a user's graph is blamed, make sure that undisturbed runs of it agree."""
        setup = schedule.setup
        model, other = self.model(setup), self._other_model(schedule)
        alternatives = self._alternatives.for_edits(played, setup, model.inputs)
        if isinstance(model, LearnedModel):
            plain = model.reference.setup
            alternatives += self._alternatives.for_users_app(played, plain, model.inputs, other)
        learned = [one.reference for one in (model, other) if isinstance(one, LearnedModel)]
        # No value of a built-in app varies, so more samples of one would teach nothing.
        self._oracles = learned + self._alternatives.in_use if learned else []
        for oracle in self._oracles:
            oracle.forget_consulted()
        while True:
            judgement = judge(
                played.history, model.reference, alternatives, other.reference if other else None
            )
            if not (judgement.by_value and any(oracle.refine() for oracle in self._oracles)):
                return _across_midnight(judgement) if setup.pause_before else judgement


def _across_midnight(judgement: Judgement) -> Judgement:
    """An app may count days, or let an offer lapse, and no undisturbed run shows that."""
    kept = tuple(
        one
        for one in judgement.findings
        if one.signature not in judgement.by_value and one.anomaly != "stuck-thread"
    )
    if kept == judgement.findings:
        return judgement
    return Judgement(kept, judgement.unknowns | {"the date changed, and values with it"})
