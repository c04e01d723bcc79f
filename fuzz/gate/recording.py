"""Makes a case of a trial, with its story, so that it can be read without being replayed."""

from functools import cache
from importlib.metadata import distributions
from itertools import groupby

from thawline.fuzz.cases.case import Line
from thawline.fuzz.cases.recording import versions
from thawline.fuzz.gate.bench import Trial
from thawline.fuzz.gate.case import GateCase, Level
from thawline.fuzz.gate.run import Run
from thawline.fuzz.targets.paths import relative
from thawline.fuzz.targets.target import Target
from thawline.models.moves import FAULTS
from thawline.models.store.linearize import Breach

_QUIET_CALLS_MAX = 14


@cache
def saver_versions() -> dict[str, str]:
    found = {one.name or "": one.version for one in distributions()}
    return versions() | {n: v for n, v in sorted(found.items()) if "langgraph-checkpoint-" in n}


def record(
    trial: Trial, breach: Breach | None, level: Level, saver: str, previous: str | None
) -> GateCase:
    run = trial.run
    faults: set[str] = {one.fault for one in run.records}
    faults |= {"overlap" for one in run.records if one.was_held and not one.fault}
    if "partition" not in faults and any(beat.call is None for beat in run.beats) and not previous:
        faults.add("crash")
    if level in ("store", "concurrency", "crashes"):
        level = "concurrency" if "overlap" in faults else "store"
        level = "crashes" if faults & {"crash", "partition"} else level
    return GateCase(
        gate=level,
        saver=_relative(saver),
        previous_saver=previous and _relative(previous),
        faults=tuple(fault for fault in FAULTS if fault in faults),
        use_async=trial.scenario.use_async,
        moves=trial.scenario.steps,
        verdict="fail" if breach else "pass",
        finding=breach and breach.finding,
        versions=saver_versions(),
        story=_tell(run, breach and breach.call),
    )


def _relative(saver: str) -> str:
    return relative(Target("", saver=saver)).saver


def _tell(run: Run, culprit: int | None) -> tuple[Line, ...]:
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
    for beat in run.beats:
        if beat.call is None:
            lines.append(Line(beat.worker, beat.text, "fault"))
        elif run.records[beat.call].step is None and beat.call != culprit:
            continue
        elif beat.kind == "call":
            lines.append(Line(beat.worker, beat.text))
        elif beat.call in detailed:
            is_wrong = beat.kind == "reply" and beat.call == culprit
            method = run.records[beat.call].op.do
            text = f"  {method}: {beat.text}" if beat.kind == "gate" else beat.text
            lines.append(
                Line(
                    beat.worker,
                    text,
                    "effect" if is_wrong else "fault" if beat.kind == "fault" else "ending",
                )
            )
    return tuple(
        line
        if (times := len(list(same))) == 1
        else Line(line.worker, f"{line.text} (x{times})", line.mark)
        for line, same in groupby(lines)
    )
