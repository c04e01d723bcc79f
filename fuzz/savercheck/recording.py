"""Makes a case of a trial, with its story, so that it can be read without being replayed."""

from itertools import groupby

from thawline.fuzz.cases.case import Line, SaverCase
from thawline.fuzz.cases.versions import saver_versions
from thawline.fuzz.config.paths import relative
from thawline.fuzz.config.plan import Level
from thawline.fuzz.config.target import Target
from thawline.fuzz.savercheck.evaluator import SaverEvaluator, Trial
from thawline.fuzz.savercheck.player import SaverRun
from thawline.models.faults import FAULTS
from thawline.models.store import ops
from thawline.models.store.linearize import Breach

_QUIET_CALLS_MAX = 14


def record(evaluator: SaverEvaluator, trial: Trial, breach: Breach | None) -> SaverCase:
    run, previous = trial.run, evaluator.plan.previous_saver
    faults: set[str] = {one.fault for one in run.records}
    faults |= {"overlap" for one in run.records if one.was_held and not one.fault}
    if "partition" not in faults and any(line.call is None for line in run.lines) and not previous:
        faults.add("crash")
    return SaverCase(
        gate="upgrade" if previous else _level(run, faults),
        saver=_relative(evaluator.plan.saver),
        previous_saver=previous and _relative(previous),
        faults=tuple(fault for fault in FAULTS if fault in faults),
        use_async=trial.scenario.use_async,
        moves=trial.scenario.steps,
        verdict="fail" if breach else "pass",
        finding=breach and breach.finding,
        versions=saver_versions(),
        story=_tell(run, breach and breach.call),
    )


def _level(run: SaverRun, faults: set[str]) -> Level:
    """A shrunk scenario may belong to a lower level than the one that found it."""
    if any(isinstance(one.op, ops.Claim) for one in run.records):
        return "ownership"
    if faults & {"crash", "partition"}:
        return "crashes"
    return "concurrency" if "overlap" in faults else "store"


def _relative(saver: str) -> str:
    return relative(Target("", saver=saver)).saver


def _tell(run: SaverRun, culprit: int | None) -> tuple[Line, ...]:
    """Statements are shown for the calls that met another call or a fault, and for the culprit."""
    calls = run.calls()
    disturbed = [calls[n] for n, one in enumerate(run.records) if one.was_held or one.fault]
    detailed = {
        number
        for number, call in enumerate(calls)
        if number == culprit
        or (len(calls) <= _QUIET_CALLS_MAX and not disturbed)
        or any(call is other or call.overlaps(other) for other in disturbed)
    }
    lines: list[Line] = []
    for line in run.lines:
        if line.call is None:
            lines.append(Line(line.worker, line.text, "fault"))
        elif run.records[line.call].step is None and line.call != culprit:
            continue
        elif line.kind == "call":
            lines.append(Line(line.worker, line.text))
        elif line.call in detailed:
            is_wrong = line.kind == "reply" and line.call == culprit
            method = run.records[line.call].op.do
            text = f"  {method}: {line.text}" if line.kind == "gate" else line.text
            lines.append(
                Line(
                    line.worker,
                    text,
                    "effect" if is_wrong else "fault" if line.kind == "fault" else "ending",
                )
            )
    return tuple(
        line
        if (times := len(list(same))) == 1
        else Line(line.worker, f"{line.text} (x{times})", line.mark)
        for line, same in groupby(lines)
    )
