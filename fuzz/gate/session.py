"""One run of the gate: the corpus, then each level in its share of the time."""

import math
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

from thawline.fuzz.cases.case import Case
from thawline.fuzz.cases.store import read_case
from thawline.fuzz.driver.lab import Lab, Stopped
from thawline.fuzz.gate import levels, staged
from thawline.fuzz.gate.bench import Bench, StoreBench, Trial, UpgradeBench, store_bench
from thawline.fuzz.gate.case import LEVELS, GateCase, Level, is_gate_case, read_gate_case
from thawline.fuzz.gate.docket import Docket, Enough
from thawline.fuzz.gate.events import Brief, Decision, LevelResult, Tell
from thawline.fuzz.gate.graphs import Graphs
from thawline.fuzz.gate.run import Run
from thawline.fuzz.search import campaign
from thawline.fuzz.search.budget import Budget
from thawline.fuzz.search.events import Conclusion
from thawline.fuzz.search.plan import Plan
from thawline.fuzz.targets.target import Target
from thawline.models.anomalies import Signature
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
# Below these, the likeliest scenarios of a level have not all been tried, and nothing passes.
RUNS_MIN: dict[Level, int] = {
    "store": 20,
    "concurrency": 60,
    "crashes": 30,
    "graphs": 20,
    "upgrade": 3,
    "ownership": 0,
}
# Of the time for graphs, the rest is for telling the saver's faults from LangGraph's.
_GRAPH_SEARCH_SHARE = 0.6
_FENCE_RUNS = 60
_EXCUSED_MAX = 10
_METHODS = ("put", "put_writes", "get_tuple", "list")
_NO_SHARING = "two processes do not reach one store"
_NO_GATES = "its driver gives no gates inside a call"


def run_gate(lab: Lab, brief: Brief, tell: Tell) -> Decision:
    return lab.without_secrets(lambda told: _Session(lab, brief, told).run(), tell)


class _Session:
    def __init__(self, lab: Lab, brief: Brief, tell: Tell) -> None:
        self._lab = lab
        self._brief = brief
        self._docket = Docket(brief, tell)
        self._results = {level: LevelResult() for level in LEVELS}
        self._cases = _read_cases(brief)
        self._replayed: set[Signature | None] = set()
        self._calls: Counter[str] = Counter()
        self._benches: list[Bench] = []
        self._graph_runs = self._graph_schedules = 0
        self._saver_class = ""
        self._began = time.monotonic()
        self._deadline = self._began + (math.inf if brief.seconds is None else brief.seconds)
        self._to_do = list(brief.levels)

    def run(self) -> Decision:
        stopped_early = False
        try:
            with suppress(Stopped):
                self._test()
        except Enough:
            stopped_early = True
        finally:
            self._lab.deadline = math.inf
        return self._decide(stopped_early)

    def _test(self) -> None:
        with store_bench(self._lab, self._brief.saver) as bench:
            self._lab.deadline = self._deadline  # Only now, so that a bad saver is always named.
            self._benches.append(bench)
            opened, self._saver_class = bench.opened, bench.opened.saver_class
            if opened.guard != "none":
                self._brief = replace(self._brief, guard=opened.guard)
            self._note_limits(bench)
            self._replay(bench)
            if "ownership" in self._to_do and self._brief.guard == "none":
                self._to_do.remove("ownership")
                self._test_claims(bench)
            self._search_store(bench)
        if "ownership" in self._to_do:
            self._test_fence(self._slot("ownership"))
        if "upgrade" in self._to_do:
            self._test_upgrade(bench, self._slot("upgrade"))
        if "graphs" in self._to_do:
            modes = [mode for mode, works in ((False, opened.sync), (True, opened.async_)) if works]
            self._test_graphs(bench, [mode for mode in modes if mode in bench.modes])

    def _note_limits(self, bench: StoreBench) -> None:
        def note(level: Level, text: str, skip: bool = False) -> None:
            self._results[level].notes.append(text)
            if skip and level in self._to_do:
                self._to_do.remove(level)

        for level in set(LEVELS) - set(self._brief.levels):
            note(level, "--levels leaves it out")
        if not bench.traits.shared:
            note("concurrency", f"only within one process: {_NO_SHARING}")
            note("crashes", _NO_SHARING, skip=True)
        if not bench.has_gates:
            note("concurrency", f"only while a list is open: {_NO_GATES}")
            if bench.traits.shared:
                note("crashes", f"only between calls: {_NO_GATES}")
        if not self._brief.previous_saver:
            note("upgrade", "there is no --previous-saver", skip=True)
        elif not bench.traits.shared:
            note("upgrade", _NO_SHARING, skip=True)
        if not (bench.opened.sync or bench.opened.async_):
            note("graphs", "its factory is async and its methods are not", skip=True)

    def _is_owed_runs(self, level: Level, runs: int | None = None) -> bool:
        """With no limit from the user, a slow machine takes longer rather than test less."""
        runs = self._results[level].runs if runs is None else runs
        return self._brief.is_default and runs < RUNS_MIN[level]

    def _extend_deadline(self) -> None:
        """The default time then bounds each run with its shrinking, and not the whole."""
        if self._brief.is_default and self._brief.seconds:
            self._lab.deadline = time.monotonic() + self._brief.seconds

    def _slot(self, *now: Level) -> float:
        """The seconds that these levels get of what is left."""
        total = sum(_SHARES[level] for level in self._to_do)
        self._to_do = [level for level in self._to_do if level not in now]
        return (self._deadline - time.monotonic()) * sum(_SHARES[level] for level in now) / total

    def _attempt(self, bench: Bench, level: Level, scenario: Scenario) -> Trial:
        self._extend_deadline()
        trial = bench.attempt(scenario)
        self._results[level].runs += 1
        self._calls.update(one.op.do for one in trial.run.records if one.outcome.status == "ok")
        return trial

    def _replay(self, bench: StoreBench) -> None:
        """The stock saver's known findings, then the cases of the baseline and the corpus."""
        old: list[tuple[Signature | None, Scenario]] = [
            (signature, Scenario(steps))
            for signature, steps in staged.KNOWN.items()
            if "concurrency" in self._to_do and (bench.traits.shallow or signature != LATE_PUT_WINS)
        ]
        old += [
            (case.finding.signature if case.finding else None, case.scenario)
            for case in self._cases
            if isinstance(case, GateCase) and case.gate in LEVELS[:3] and case.gate in self._to_do
        ]
        for signature, scenario in dict.fromkeys(old):
            if bench.traits.shared or not scenario.needs_processes:
                self._extend_deadline()
                trial = bench.attempt(scenario)
                self._replayed.add(signature)
                self._docket.examine(bench, "store", trial, is_shrunk=True)

    def _search_store(self, bench: StoreBench) -> None:
        """The first three levels take turns, so that each tries its likeliest scenarios early."""
        traits, seed = bench.traits, self._brief.seed
        sources: dict[Level, levels.Source] = {
            "store": levels.store(traits, seed),
            "concurrency": levels.concurrency(traits, seed),
            "crashes": levels.crashes(traits, seed, can_cut=bench.opened.has_tables),
        }
        turns = {
            level: self._turns(bench, level, source)
            for level, source in sources.items()
            if level in self._to_do
        }
        ends_at = time.monotonic() + (self._slot(*turns) if turns else 0)
        spent = dict.fromkeys(turns, 0.0)
        while True:
            # A level that is short of its minimum goes before one that is not.
            short = [level for level in spent if self._results[level].runs < RUNS_MIN[level]]
            is_over = (began := time.monotonic()) >= ends_at
            if not spent or (is_over and not any(map(self._is_owed_runs, short))):
                return
            level = min(short or spent, key=lambda level: spent[level] / _SHARES[level])
            if next(turns[level], None) is None:
                del spent[level]
            else:  # With --runs the order must not depend on the clock.
                spent[level] += 1 if self._brief.runs else time.monotonic() - began

    def _turns(self, bench: Bench, level: Level, source: levels.Source) -> Iterator[Run]:
        def runs() -> Iterator[Run]:
            steps = next(source)
            while True:
                use_async = bench.modes[self._results[level].runs % len(bench.modes)]
                trial = self._attempt(bench, level, Scenario(steps, use_async))
                self._docket.examine(bench, level, trial)
                yield trial.run
                steps = source.send(trial.run)

        return islice(runs(), self._brief.runs)

    def _test_claims(self, bench: StoreBench) -> None:
        result, has_claims = self._results["ownership"], "claim" in bench.traits.methods
        for steps in staged.takeovers("B" if bench.traits.shared else "A"):
            trial = self._attempt(bench, "ownership", Scenario(steps, use_async=has_claims))
            if "ownership" in self._brief.required:
                self._docket.examine(bench, "ownership", trial)
            if any(not self._docket.is_known(one.finding.signature) for one in trial.breaches):
                result.verdict = "fail" if has_claims else "absent"
                result.notes.append(trial.breaches[0].finding.cause)
                return

    def _test_fence(self, seconds: float) -> None:
        brief, result = self._brief, self._results["ownership"]
        plan = Plan(Target("chat", brief.guard, brief.saver), "linear", ("overlap", "lease-expiry"))
        runs = brief.runs or _FENCE_RUNS
        budget = Budget(brief.seed, seconds if seconds < math.inf else None, runs)
        budget = replace(budget, seconds=None) if brief.is_default else budget
        end = campaign.fuzz(self._lab, plan, budget, lambda event: None)
        self._lab.deadline = self._deadline
        self._extend_deadline()
        self._graph_runs += end.runs
        self._graph_schedules += end.distinct_schedules
        result.runs = end.runs if end.verdict != "inconclusive" else 0
        for case in (found.case for found in end.findings):
            if case.finding and case.finding.anomaly in ("forked-lineage", "lost-write"):
                result.verdict = "fail"
                result.notes.append(case.finding.cause)
                if "ownership" in brief.required:
                    self._docket.add("ownership", case, time.monotonic())

    def _test_upgrade(self, new: StoreBench, seconds: float) -> None:
        brief, result = self._brief, self._results["upgrade"]
        assert brief.previous_saver
        traits = replace(new.traits, methods=new.traits.methods & {"delete_thread"})
        bench = UpgradeBench(self._lab, brief.saver, brief.previous_saver, traits)
        self._benches.append(bench)
        ends_at = time.monotonic() + seconds
        try:
            for case in self._cases:
                if isinstance(case, GateCase) and case.gate == "upgrade" and case.finding:
                    trial = self._attempt(bench, "upgrade", case.scenario)
                    self._replayed.add(case.finding.signature)
                    self._docket.examine(bench, "upgrade", trial, is_shrunk=True)
            for _ in self._turns(bench, "upgrade", levels.upgrade(traits, brief.seed)):
                judged = result.runs - bench.excused
                # A previous saver that always fails by itself must not keep this going.
                is_owed = self._is_owed_runs("upgrade", judged) and bench.excused < _EXCUSED_MAX
                if time.monotonic() >= ends_at and not is_owed:
                    break
        finally:
            if bench.excused:
                result.runs = max(0, result.runs - bench.excused)
                result.notes.append(f"the previous saver fails by itself in {bench.excused} runs")

    def _test_graphs(self, bench: StoreBench, modes: list[bool]) -> None:
        brief, result = self._brief, self._results["graphs"]
        ends_at = time.monotonic() + self._slot("graphs") * _GRAPH_SEARCH_SHARE
        graphs = Graphs(self._lab, brief, self._docket, bench.traits, modes)
        cases = [case for case in self._cases if isinstance(case, Case) and case.program]

        def goes_on(tried: int) -> bool:
            self._extend_deadline()
            has_time = time.monotonic() < ends_at or self._is_owed_runs("graphs", tried)
            return has_time and tried < (brief.runs or math.inf)

        try:
            graphs.search(cases, goes_on)
            self._replayed |= {case.finding.signature for case in cases if case.finding}
        finally:
            result.runs, result.set_aside = graphs.tried, graphs.set_aside
            self._graph_runs += graphs.runs
            self._graph_schedules += len(graphs.schedules)
            if graphs.unjudged:
                result.notes.append(f"time ran out before {graphs.unjudged} odd runs were judged")

    def _decide(self, stopped_early: bool) -> Decision:
        brief, docket = self._brief, self._docket
        new = [one for one in docket.reported.values() if not one.known]
        for level, result in self._results.items():
            if any(one.level == level for one in new):
                result.verdict = "fail"
            elif result.verdict == "untested" and result.runs:
                if result.runs < RUNS_MIN[level] and not stopped_early:
                    result.notes.append(f"it needs {RUNS_MIN[level]} runs")
                result.verdict = "partial" if result.notes or stopped_early else "pass"
            if result.verdict in ("partial", "untested") and not result.notes:
                result.notes.append("a finding ended the search" if stopped_early else "no time")
        verdict: Conclusion = "fail" if new else "pass"
        reason = "" if new else self._doubt()
        first_failure = docket.first_failure
        # Without its case, only a whole search says anything of a finding of the baseline.
        gone = {s for s, case in brief.baseline.items() if not (case or stopped_early or reason)}
        replayed = {signature for signature in brief.baseline if signature in self._replayed}
        return Decision(
            "inconclusive" if reason else verdict,
            reason,
            brief,
            self._saver_class,
            self._results,
            findings=tuple(docket.reported.values()),
            mended=tuple(sorted((gone | replayed) - {*docket.reported})),
            calls=dict(sorted(self._calls.items())),
            runs=sum(bench.runs for bench in self._benches) + self._graph_runs,
            distinct_schedules=sum(len(b.schedules) for b in self._benches) + self._graph_schedules,
            seconds=time.monotonic() - self._began,
            first_failure_seconds=first_failure and first_failure - self._began,
        )

    def _doubt(self) -> str:
        brief, results = self._brief, self._results
        if self._lab.interrupted:
            return "interrupted before the search ended"
        for level in brief.required:
            if results[level].verdict in ("partial", "untested"):
                return f"the level {level} is required, and {'; '.join(results[level].notes)}"
        if starved := [level for level in brief.levels if results[level].notes == ["no time"]]:
            return f"time ran out before the level {starved[0]} was tested"
        for level, result in results.items():
            if 0 < result.runs < RUNS_MIN[level]:
                return (
                    f"the level {level} had {result.runs} of the {RUNS_MIN[level]} runs that it"
                    " needs: allow more --time or --runs, or give neither"
                )
        if not any(result.runs for result in results.values()):
            return "no level could be tested"
        unreached = [method for method in _METHODS if not self._calls[method]]
        if unreached and "store" in brief.levels:
            return f"no call of {', '.join(unreached)} ever returned"
        return self._docket.doubt


def _read_cases(brief: Brief) -> list[GateCase | Case]:
    paths: list[Path] = [path for path in brief.baseline.values() if path]
    found = sorted(brief.corpus.rglob("*.json"))
    paths += [path for path in found if path.name.startswith("gate-") or is_gate_case(path)]
    return [read_gate_case(path) if is_gate_case(path) else read_case(path) for path in paths]
