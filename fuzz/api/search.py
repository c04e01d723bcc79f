"""The searches behind `thawline fuzz`, `thawline.check` and `thawline gate`.

Each takes the fields of `SearchOptions`, and a path for any of the report formats, by name.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from thawline.fuzz.api.baseline import read_baseline
from thawline.fuzz.api.earlier_cases import earlier_cases
from thawline.fuzz.api.running import in_any_testbed, run
from thawline.fuzz.api.several_graphs import search_each
from thawline.fuzz.config.limits import DEFAULT_SECONDS, DEFAULT_SECONDS_FOR_SAVER, Limits
from thawline.fuzz.config.manifest import graphs_in
from thawline.fuzz.config.options import SearchOptions
from thawline.fuzz.config.plan import Plan, SaverPlan
from thawline.fuzz.config.target import Target, check_name, default_durabilities
from thawline.fuzz.coverage.saver import SaverCoverage
from thawline.fuzz.driver import zygote_process
from thawline.fuzz.errors import UsageError
from thawline.fuzz.events import Emit, Finished
from thawline.fuzz.parallel.coordinator import search_together
from thawline.fuzz.parallel.dask import DaskHost
from thawline.fuzz.parallel.job import Batch
from thawline.fuzz.parallel.local import LocalHost
from thawline.fuzz.reports.formats import FORMATS, ReportPaths
from thawline.models.moves import DURABILITIES


def fuzz(target: Target, show: Emit, **given: Any) -> Finished:
    options, reports = read_options(given)
    limits = options.limits(DEFAULT_SECONDS, default_durabilities(target.app))
    plans = [options.plan(replace(target, app=app)) for app in graphs_in(target.app)]
    return _search(plans, limits, options, show, reports)


def gate(plan: SaverPlan, show: Emit, **given: Any) -> Finished:
    if left_out := [level for level in plan.required if level not in plan.levels]:
        raise UsageError(f"--require names {left_out[0]}, which --levels leaves out")
    options, reports = read_options(given)
    limits = options.limits(DEFAULT_SECONDS_FOR_SAVER, DURABILITIES)
    return _search([plan], replace(limits, findings=limits.findings or 1), options, show, reports)


def read_options(given: Mapping[str, Any]) -> tuple[SearchOptions, ReportPaths]:
    chosen = {name: value for name, value in given.items() if value is not None}
    reports = {name: Path(chosen.pop(name)) for name in FORMATS if name in chosen}
    for name in chosen:
        check_name("argument", name, [*vars(SearchOptions()), *FORMATS])
    options = SearchOptions(**chosen)
    for name, path in reports.items():
        if options.baseline and Path(options.baseline).resolve() == path.resolve():
            raise UsageError(
                f"--{name} would overwrite the baseline; `thawline baseline` updates one"
            )
    return options, reports


def _search(
    plans: Sequence[Plan | SaverPlan],
    limits: Limits,
    options: SearchOptions,
    show: Emit,
    reports: ReportPaths,
) -> Finished:
    baseline = read_baseline(Path(options.baseline)) if options.baseline else {}
    limits = replace(limits, known=frozenset(baseline))

    def search(plan: Plan | SaverPlan, limits: Limits, emit: Emit) -> None:
        cases, notices = earlier_cases(plan, limits, baseline)
        whole = Batch(plan, limits, cases, options.dsn)
        for notice in notices:
            emit(notice)
        if options.cluster is None and options.jobs == 1:
            in_any_testbed(options.dsn, lambda testbed: emit(whole.search(testbed, emit)))
        else:
            zygote_process.discard_early()  # Each job starts its own.
            host = LocalHost(options.jobs) if options.cluster is None else DaskHost(options.cluster)
            emit(search_together(host, whole, emit))

    def work(emit: Emit) -> None:
        if len(plans) == 1:
            return search(plans[0], limits, emit)
        graphs = [plan for plan in plans if isinstance(plan, Plan)]
        return emit(search_each(graphs, limits, search, emit))

    levels = SaverCoverage(plans[0]) if isinstance(plans[0], SaverPlan) else None
    return run(work, show, reports, Finished("inconclusive", seed=limits.seed, levels=levels))
