"""Replays stored cases of either kind, and gives one verdict."""

import time
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass, field, replace
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from packaging.specifiers import SpecifierSet

from thawline.fuzz.api.running import run_in_testbed
from thawline.fuzz.cases.case import Case, Cases, GraphCase, SaverCase
from thawline.fuzz.cases.store import read_case
from thawline.fuzz.config.guards import assumption
from thawline.fuzz.config.installed import require_faults
from thawline.fuzz.config.parsing import parse_saver, with_options
from thawline.fuzz.config.paths import located
from thawline.fuzz.config.plan import Plan, SaverPlan
from thawline.fuzz.config.settings import secrets_from_settings, writable_from_settings
from thawline.fuzz.config.target import Target, check_names, is_users
from thawline.fuzz.driver.testbed import Stopped, Testbed
from thawline.fuzz.errors import Inconclusive, UsageError
from thawline.fuzz.events import Emit, Finished, Found, Notice, Replayed, Verdict
from thawline.fuzz.files import check_not_among
from thawline.fuzz.postgres.server import find_pgbouncer
from thawline.fuzz.reports.formats import ReportPaths
from thawline.fuzz.savercheck.evaluator import SaverEvaluator, UpgradeEvaluator, store_evaluator
from thawline.fuzz.savercheck.replay import replay_scenario
from thawline.fuzz.search.evaluator import GraphEvaluator
from thawline.fuzz.search.replay import replay_case
from thawline.fuzz.withholding import WITHHELD
from thawline.models.anomalies import Contract


@dataclass(frozen=True)
class Overrides:
    """What the one who replays a case wants in place of its own settings."""

    target: Mapping[str, Any] = field(default_factory=dict)
    """As `with_options` takes them."""
    contract: Contract | None = None
    pgbouncer: bool = False
    hang_seconds: float | None = None

    def plan(self, path: Path, case: Case) -> Plan | SaverPlan:
        if isinstance(case, SaverCase):

            def found(saver: str) -> str:
                return parse_saver(located(Target("", saver=saver), path).saver)

            saver = parse_saver(self.target.get("saver") or found(case.saver))
            return SaverPlan(saver, case.previous_saver and found(case.previous_saver))
        target = located(case.target, path)
        if is_users(target.app):
            target = replace(target, writable=writable_from_settings())
        if WITHHELD in repr(target):
            target = with_options(target, secrets_from_settings(target))
        check_names(target := with_options(target, self.target))
        return replace(
            case.plan,
            target=target,
            contract=self.contract or case.contract,
            pgbouncer=self.pgbouncer or case.needs.pgbouncer,
            hang_seconds=self.hang_seconds,
        )


class _Evaluators(ExitStack):
    """Keeps the workers for as long as one case after another is of the same target."""

    def __init__(self, testbed: Testbed) -> None:
        super().__init__()
        self.used: list[GraphEvaluator | SaverEvaluator] = []
        self._testbed = testbed
        self._serving: tuple[object, Any] = None, None

    def replay(self, path: Path, case: Case, plan: Plan | SaverPlan, is_strict: bool) -> Replayed:
        testbed = self._testbed
        if isinstance(case, GraphCase) and isinstance(plan, Plan):
            _check_needs(case, plan, versions_matter=not is_strict)
            # The workers of a user's app settle on one kind of call.
            mode = plan.prefers_async and is_users(plan.target.app)
            runner = self._open((plan.target, plan.pgbouncer, mode), testbed.runner(plan))
            self.used.append(graph := GraphEvaluator(testbed, runner, _with_secrets(testbed, plan)))
            return replay_case(graph, path, case)
        assert isinstance(case, SaverCase) and isinstance(plan, SaverPlan)
        saver = self._open(plan.saver, store_evaluator(testbed, plan.saver))
        if plan.previous_saver:
            self._close()
            saver = UpgradeEvaluator(testbed, plan, saver.traits)
        self.used += [saver] * (saver not in self.used)
        return replay_scenario(saver, path, case)

    def _open(self, key: object, workers: AbstractContextManager[Any]) -> Any:
        if key != self._serving[0]:
            self._close()
            self._serving = key, self.enter_context(workers)
        return self._serving[1]

    def _close(self) -> None:
        self._serving = None, None
        self.close()


def replay_files(
    paths: Sequence[Path],
    overrides: Overrides,
    show: Emit,
    as_recorded: bool = False,
    dsn: str | None = None,
    reports: ReportPaths | None = None,
    is_strict: bool = False,
) -> Finished:
    check_not_among((reports or {}).values(), paths)
    cases = tuple((path, read_case(path)) for path in paths)
    for path, case in cases:  # A wrong name is an error before anything runs.
        overrides.plan(path, case)

    def work(testbed: Testbed, emit: Emit) -> Finished:
        return replay(testbed, cases, overrides, emit, as_recorded, is_strict)

    return run_in_testbed(work, dsn, show, reports or {})


def replay(
    testbed: Testbed,
    cases: Cases,
    overrides: Overrides,
    emit: Emit,
    as_recorded: bool = False,
    is_strict: bool = False,
) -> Finished:
    """With `is_strict`, a case that cannot run here raises `UsageError` and is not skipped."""

    def work(emit: Emit) -> Finished:
        began, first_failure = time.monotonic(), None
        replays: list[Replayed] = []
        with _Evaluators(testbed) as evaluators, suppress(Stopped):
            for path, case in cases:
                try:
                    one = evaluators.replay(path, case, overrides.plan(path, case), is_strict)
                except Inconclusive as doubt:
                    one = Replayed(path, case, "diverged", str(doubt))
                except UsageError as unmet:
                    if is_strict:
                        raise
                    one = Replayed(path, case, "skipped", str(unmet))
                if first_failure is None and one.result == "reproduced":
                    first_failure = time.monotonic() - began
                replays.append(one)
                emit(one)
        graphs = [one.now for one in replays if isinstance(one.now, GraphCase) and one.now.ledger]
        for assumed in sorted({assumption(case.target.guard) or "" for case in graphs} - {""}):
            emit(Notice(assumed))
        return Finished(
            *_conclude(replays, as_recorded, complete=len(replays) == len(cases)),
            runs=sum(one.runs for one in evaluators.used),
            distinct_schedules=len({mark for one in evaluators.used for mark in one.fingerprints}),
            seconds=time.monotonic() - began,
            first_failure_seconds=first_failure,
            findings=tuple(
                Found(one.now, one.path, known=as_recorded and one.as_recorded)
                for one in replays
                if one.result == "reproduced" and one.now
            ),
            replays=tuple(replays),
            interrupted=testbed.interrupted,
        )

    return testbed.without_secrets(work, emit)


def _with_secrets(testbed: Testbed, plan: Plan) -> Plan:
    """What callers send may hold a secret that this command has too."""
    inputs, answers = testbed.secrets.restore((plan.target.inputs, plan.target.answers))
    return replace(plan, target=replace(plan.target, inputs=inputs, answers=answers))


def _check_needs(case: GraphCase, plan: Plan, versions_matter: bool) -> None:
    require_faults(case.faults)
    if plan.pgbouncer and find_pgbouncer() is None:
        raise UsageError("it needs PgBouncer, which is not installed")
    for package, specifier in case.needs.versions.items() if versions_matter else ():
        try:
            installed = version(package)
        except (PackageNotFoundError, ValueError):
            raise UsageError(f"it needs {package}, which is not installed") from None
        if not SpecifierSet(specifier).contains(installed, prereleases=True):
            raise UsageError(f"it needs {package}{specifier}, and {installed} is installed")


def _conclude(replays: list[Replayed], as_recorded: bool, complete: bool) -> tuple[Verdict, str]:
    ran = [one for one in replays if one.result != "skipped"]
    judged = [one for one in ran if one.result != "diverged"]
    if any(not one.as_recorded if as_recorded else one.result == "reproduced" for one in judged):
        return "fail", ""
    if not complete:
        return "inconclusive", "interrupted before all cases were replayed"
    if len(judged) < len(ran):
        return "inconclusive", "a replay diverged from its case"
    return ("pass", "") if ran else ("inconclusive", "no case could run here")
