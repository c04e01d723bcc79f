"""One search on a saver: old cases, then each level in its share of the time."""

import math
import time
from contextlib import suppress
from dataclasses import replace

from thawline.fuzz.cases.case import Case, Cases, SaverCase, level_of
from thawline.fuzz.config.limits import Limits
from thawline.fuzz.config.plan import LEVELS, Level, SaverPlan
from thawline.fuzz.coverage.saver import RUNS_MIN
from thawline.fuzz.driver.testbed import Stopped, Testbed
from thawline.fuzz.events import INTERRUPTED, Emit, Finished, SearchStarted
from thawline.fuzz.savercheck import fixed_scenarios, ownership, scenarios
from thawline.fuzz.savercheck.evaluator import StoreEvaluator, UpgradeEvaluator, store_evaluator
from thawline.fuzz.savercheck.graphs import Graphs
from thawline.fuzz.savercheck.search import Enough, SaverSearch
from thawline.models.store.known import LATE_PUT_WINS
from thawline.models.store.scenario import Scenario

_SHARES: dict[Level, float] = {
    "store": 4,
    "concurrency": 7,
    "crashes": 4,
    "graphs": 4,
    "upgrade": 3,
    "ownership": 2,
}
# Of the time for graphs, the rest is for telling the saver's faults from LangGraph's.
_GRAPH_SEARCH_SHARE = 0.6
_EXCUSED_MAX = 10
_NO_SHARING = "two processes do not share its data"
_NO_GATES = "thawline cannot hold this saver inside a call"


def check_saver(
    testbed: Testbed, plan: SaverPlan, limits: Limits, emit: Emit, cases: Cases = ()
) -> Finished:
    def search(emit: Emit) -> Finished:
        emit(SearchStarted(plan, limits.seed, limits.seconds, limits.runs))
        return _Levels(SaverSearch(testbed, plan, limits, emit, cases)).run()

    return testbed.without_secrets(search, emit)


class _Levels:
    """Gives each level that can be tested its turn."""

    def __init__(self, search: SaverSearch) -> None:
        self._search = search
        self._plan = search.plan
        self._results = search.results
        self._to_do = list(search.plan.levels)

    def run(self) -> Finished:
        search, findings, coverage = self._search, self._search.findings, self._search.coverage
        try:
            with suppress(Enough):
                self._test()
        except Stopped:
            findings.report_unshrunk()
        finally:
            search.testbed.deadline = math.inf
        coverage.has_enough = findings.has_enough()
        for found in findings.found.values():
            if not found.known:
                self._results[level_of(found.case)].failure = "fail"
        for result in self._results.values():
            result.deepest = result.runs
        interrupted = INTERRUPTED * search.testbed.interrupted
        return replace(
            findings.conclude(
                findings.doubt, interrupted or coverage.why_no_pass() or findings.doubt
            ),
            runs=search.runs,
            distinct_schedules=len(search.fingerprints),
            fingerprints=frozenset(search.fingerprints),
            levels=coverage,
        )

    def _test(self) -> None:
        search = self._search
        with store_evaluator(search.testbed, self._plan.saver) as evaluator:
            search.set_deadline()  # Only now, so that a bad saver is always named.
            evaluator.on_run = search.count_run
            opened = evaluator.opened
            search.coverage.saver_class = opened.saver_class
            guard = self._plan.guard if opened.guard == "none" else opened.guard
            self._note_limits(evaluator)
            self._keep_own_share()
            self._replay(evaluator)
            if "ownership" in self._to_do and guard == "none":
                self._to_do.remove("ownership")
                ownership.check_claims(search, evaluator)
            self._search_store(evaluator)
        if "ownership" in self._to_do:
            ownership.check_fence(search, guard, self._slot("ownership"))
        if "upgrade" in self._to_do:
            self._test_upgrade(evaluator, self._slot("upgrade"))
        if "graphs" in self._to_do:
            works = {False: evaluator.opened.sync, True: evaluator.opened.async_}
            modes = [mode for mode in works if works[mode] and mode in evaluator.modes]
            seconds = self._slot("graphs") * _GRAPH_SEARCH_SHARE
            Graphs(search, guard, evaluator.traits, modes).test(seconds)

    def _note_limits(self, evaluator: StoreEvaluator) -> None:
        def note(level: Level, text: str, skip: bool = False) -> None:
            self._results[level].notes.append(text)
            if skip and level in self._to_do:
                self._to_do.remove(level)

        if not evaluator.traits.shared:
            note("concurrency", f"only within one process: {_NO_SHARING}")
            note("crashes", _NO_SHARING, skip=True)
        if not evaluator.has_gates:
            note("concurrency", f"only while a list is open: {_NO_GATES}")
            if evaluator.traits.shared:
                note("crashes", f"only between calls: {_NO_GATES}")
        if not self._plan.previous_saver:
            note("upgrade", "there is no --previous-saver", skip=True)
        elif not evaluator.traits.shared:
            note("upgrade", _NO_SHARING, skip=True)
        if not (evaluator.opened.sync or evaluator.opened.async_):
            note("graphs", "its factory is async and its methods are not", skip=True)

    def _keep_own_share(self) -> None:
        """Jobs share out the levels. Where there are more jobs than levels, their seeds differ."""
        shard = self._search.limits.shard
        searched = [level for level in self._to_do if level != "ownership"]
        own = searched[shard.index % len(searched) :: shard.count] if searched else []
        self._to_do = [
            level
            for level in self._to_do
            if level in own or (level == "ownership" and not shard.index)
        ]

    def _slot(self, *now: Level) -> float:
        """The seconds that these levels get of what is left."""
        total = sum(_SHARES[level] for level in self._to_do)
        self._to_do = [level for level in self._to_do if level not in now]
        return self._search.budget.seconds_left() * sum(_SHARES[level] for level in now) / total

    def _replay(self, evaluator: StoreEvaluator) -> None:
        """The stock saver's known findings, then the cases of the baseline and the corpus."""
        search = self._search
        old: dict[Scenario, list[Case]] = {
            Scenario(steps): []
            for signature, steps in fixed_scenarios.KNOWN.items()
            if "concurrency" in self._to_do
            and (evaluator.traits.shallow or signature != LATE_PUT_WINS)
        }
        for case in search.cases:
            if isinstance(case, SaverCase) and case.gate in LEVELS[:3] and case.gate in self._to_do:
                old.setdefault(case.schedule, []).append(case)
        for scenario, cases in old.items():
            if evaluator.traits.shared or not scenario.needs_processes:
                search.set_deadline()
                trial = evaluator.attempt(scenario)
                search.examine(evaluator, trial, is_shrunk=True)
                if steps := fixed_scenarios.aimed_anew(scenario.steps, trial.run):
                    search.examine(evaluator, evaluator.attempt(Scenario(steps)), is_shrunk=True)
                for case in cases:
                    search.note_replayed(case)

    def _search_store(self, evaluator: StoreEvaluator) -> None:
        """The first three levels take turns, so that each tries its likeliest scenarios early."""
        search, traits = self._search, evaluator.traits
        sources: dict[Level, scenarios.Source] = {
            "store": scenarios.store(traits, search.seed),
            "concurrency": scenarios.concurrency(traits, search.seed),
            "crashes": scenarios.crashes(traits, search.seed, can_cut=evaluator.opened.has_tables),
        }
        turns = {
            level: search.turns(evaluator, level, source)
            for level, source in sources.items()
            if level in self._to_do
        }
        ends_at = time.monotonic() + (self._slot(*turns) if turns else 0)
        spent = dict.fromkeys(turns, 0.0)
        while spent:
            # A level that is short of its minimum goes before one that is not.
            short = [level for level in spent if self._results[level].runs < RUNS_MIN[level]]
            if (began := time.monotonic()) >= ends_at and not (short and search.limits.is_default):
                return
            level = min(short or spent, key=lambda level: spent[level] / _SHARES[level])
            if next(turns[level], None) is None:
                del spent[level]
            else:  # With --runs the order must not depend on the clock.
                spent[level] += 1 if search.limits.runs else time.monotonic() - began

    def _test_upgrade(self, new: StoreEvaluator, seconds: float) -> None:
        search, result = self._search, self._results["upgrade"]
        evaluator = UpgradeEvaluator(search.testbed, self._plan, new.traits)
        evaluator.on_run = search.count_run
        ends_at = time.monotonic() + seconds
        try:
            for case in search.cases:
                if isinstance(case, SaverCase) and case.gate == "upgrade":
                    trial = search.attempt(evaluator, "upgrade", case.schedule)
                    search.examine(evaluator, trial, is_shrunk=True)
                    search.note_replayed(case)
            for _ in search.turns(
                evaluator, "upgrade", scenarios.upgrade(evaluator.traits, search.seed)
            ):
                judged = result.runs - evaluator.excused
                # A previous saver that always fails by itself must not keep this going.
                is_owed = (
                    search.is_owed_runs("upgrade", judged) and evaluator.excused < _EXCUSED_MAX
                )
                if time.monotonic() >= ends_at and not is_owed:
                    break
        finally:
            if evaluator.excused:
                result.runs = max(0, result.runs - evaluator.excused)
                result.notes.append(
                    f"the previous saver fails by itself in {evaluator.excused} runs"
                )
