"""Replays the gate's cases: exactly, then with the held call at each of its other gates."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from thawline.fuzz.cases.case import Case
from thawline.fuzz.driver.lab import Lab, Stopped
from thawline.fuzz.errors import UsageError
from thawline.fuzz.gate.bench import Bench, StoreBench, Trial, UpgradeBench, store_bench
from thawline.fuzz.gate.case import GateCase
from thawline.fuzz.gate.recording import record
from thawline.fuzz.search.events import Conclusion, Emit, Finished, Found, Replayed
from thawline.fuzz.targets.paths import located
from thawline.fuzz.targets.target import Target
from thawline.models.store.linearize import Breach
from thawline.models.store.scenario import Ask, Scenario

_NEARBY_MAX = 40
_WORST_FIRST: tuple[Conclusion, ...] = ("fail", "inconclusive", "pass")

Show = Callable[[GateCase, Path], None]


def replay_gate_cases(
    lab: Lab,
    cases: Sequence[tuple[Path, GateCase]],
    saver: str | None,
    emit: Emit,
    show: Show,
    as_recorded: bool,
    skip_unmet: bool,
    others: Finished,
) -> Finished:
    """`others` is how the command's other cases went, which the result takes in."""
    began = time.monotonic()
    replays: list[Replayed] = []
    findings: list[Found] = []
    first_failure = None
    with _Benches(lab) as benches, suppress(Stopped):
        for path, case in cases:
            previous = case.previous_saver and _located(case.previous_saver, path)
            name = saver or _located(case.saver, path)
            try:
                trial, breach, match = _replay(benches.get(name, previous), case)
            except UsageError as unmet:
                if not skip_unmet:
                    raise
                replays.append(Replayed(path, _as_case(case), "skipped", str(unmet)))
                emit(replays[-1])
                continue
            now = record(trial, breach, case.gate, name, previous)
            result: Any = "reproduced" if breach else "fixed" if case.finding else "passed"
            replays.append(Replayed(path, _as_case(case), result, match))
            emit(replays[-1])
            show(now, path)
            if breach:
                first_failure = first_failure or time.monotonic() - began
                findings.append(Found(_as_case(now), path, as_recorded and replays[-1].as_recorded))
    ran = [one for one in replays if one.result != "skipped"]
    verdicts: dict[Conclusion, str] = {"pass": ""}
    if any(not one.as_recorded if as_recorded else one.result == "reproduced" for one in ran):
        verdicts["fail"] = ""
    others_ran = any(one.result != "skipped" for one in others.replays)
    if others_ran:
        verdicts[others.verdict] = others.reason
    if len(replays) < len(cases):
        verdicts["inconclusive"] = "interrupted before all cases were replayed"
    elif not (ran or others_ran):
        verdicts["inconclusive"] = "no case could run here"
    verdict = min(verdicts, key=_WORST_FIRST.index)
    return Finished(
        verdict,
        verdicts[verdict],
        runs=others.runs + sum(bench.runs for bench in benches.used),
        distinct_schedules=others.distinct_schedules + sum(len(b.schedules) for b in benches.used),
        seconds=others.seconds + time.monotonic() - began,
        first_failure_seconds=others.first_failure_seconds or first_failure,
        findings=(*others.findings, *findings),
        replays=(*others.replays, *replays),
    )


class _Benches(ExitStack):
    """Keeps the workers for as long as the saver stays the same."""

    def __init__(self, lab: Lab) -> None:
        super().__init__()
        self.used: list[Bench] = []
        self._lab = lab
        self._open: dict[str, StoreBench] = {}

    def get(self, saver: str, previous: str | None) -> Bench:
        if saver not in self._open:
            self._open.clear()
            self.close()
            self._open[saver] = self.enter_context(store_bench(self._lab, saver))
            self.used.append(self._open[saver])
        if previous is None:
            return self._open[saver]
        self.used.append(UpgradeBench(self._lab, saver, previous, self._open.pop(saver).traits))
        self.close()
        return self.used[-1]


def _replay(bench: Bench, case: GateCase) -> tuple[Trial, Breach | None, str]:
    def breach_of(trial: Trial) -> Breach | None:
        if case.finding:
            return trial.showing(case.finding.signature)
        return next(iter(trial.breaches), None)

    if not bench.traits.shared and case.scenario.needs_processes:
        raise UsageError("it needs a saver that two processes can share")
    exact = bench.attempt(case.scenario)
    if case.finding and not breach_of(exact):
        for scenario in list(_nearby(exact))[:_NEARBY_MAX]:
            if breach := breach_of(trial := bench.attempt(scenario)):
                return trial, breach, "near the old schedule"
    return exact, breach_of(exact), "exactly"


def _nearby(trial: Trial) -> Iterator[Scenario]:
    """A changed saver sends other statements, so the same number may name another gate."""
    steps = trial.scenario.steps
    for one in trial.run.records:
        step = steps[one.step] if one.step is not None and one.step < len(steps) else None
        if isinstance(step, Ask) and step.at:
            for at in range(1, max(len(one.gates), step.at + 2) + 1):
                moved = (*steps[: one.step], replace(step, at=at), *steps[(one.step or 0) + 1 :])
                yield from [replace(trial.scenario, steps=moved)] * (at != step.at)


def _located(saver: str, path: Path) -> str:
    return located(Target("", saver=saver), path).saver


def _as_case(case: GateCase) -> Case:
    """For the readers of events. They know only a graph's kind of case."""
    return Case(
        target=Target("gate", saver=case.saver),
        faults=case.faults,
        moves=cast(Any, case.moves),
        verdict=case.verdict,
        finding=case.finding,
        shrunk=case.shrunk,
        story=case.story,
    )
