"""The gate's findings and its decision, for people and for programs."""

import shlex
import textwrap
from collections.abc import Iterator
from pathlib import Path

from rich.text import Text

from thawline.fuzz.gate.case import GateCase
from thawline.fuzz.gate.events import Decision, Reported
from thawline.fuzz.gate.recording import saver_versions
from thawline.fuzz.reports import failure
from thawline.fuzz.reports.failure import _columns, _label, _labelled, printable
from thawline.fuzz.reports.json_report import FORMAT
from thawline.models.values import Json

_COLOURS = {"pass": "green", "fail": "red"}


def case_report(case: GateCase, path: Path | None, width: int) -> Text:
    return Text("\n").join(_case_lines(case, path, width))


def _case_lines(case: GateCase, path: Path | None, width: int) -> Iterator[Text]:
    if finding := case.finding:
        yield Text(printable(f"{finding.anomaly}: {finding.subject}"), "bold red")
    else:
        yield Text("The saver does as the store model says", "bold green")
    yield from map(Text, textwrap.wrap(printable(case.note), width))
    yield Text()
    if finding:
        yield from _labelled("Cause", finding.cause, width)
        yield from _labelled("Expected", finding.expected, width)
        yield from _labelled("Observed", finding.observed, width)
    setting = [case.saver, f"level: {case.gate}", f"faults: {', '.join(case.faults) or 'none'}"]
    setting += ["async calls"] * case.use_async
    setting += [f"worker P has {case.previous_saver}"] * bool(case.previous_saver)
    yield from _labelled("Setting", "; ".join(setting), width)
    yield Text()
    yield from _columns(case.story, width)
    yield Text()
    if not case.shrunk:
        yield from _labelled("Note", "Time ran out before this case was fully shrunk.", width)
    if path is not None:
        command = printable(f"thawline replay {shlex.quote(str(path))}")
        yield Text.assemble((_label("Replay"), "bold"), command)


def finding_report(reported: Reported, width: int) -> Text:
    if reported.known:
        return Text(printable(f"known: {': '.join(reported.finding.signature)}"), "dim")
    if isinstance(reported.case, GateCase):
        return Text("\n") + case_report(reported.case, reported.path, width)
    return Text("\n") + failure.report(reported.case, reported.path, width)


def summary(decision: Decision) -> Text:
    lines = [Text(printable(f"mended: {': '.join(one)}"), "green") for one in decision.mended]
    lines.append(Text())
    for level, result in decision.levels.items():
        remarks = [f"{result.runs} run{'s' * (result.runs != 1)}"] * bool(
            result.runs
        ) + result.notes
        if result.set_aside:
            remarks.append(f"{result.set_aside} set aside as LangGraph's own doing")
        is_moot = level == "ownership" and level not in decision.brief.required
        if is_moot and result.verdict in ("fail", "absent"):
            remarks.append("counts only with --require ownership")
        verdict = (result.verdict.ljust(10), _COLOURS.get(result.verdict, "yellow"))
        lines.append(Text.assemble(f"  {level:<13}", verdict, printable("; ".join(remarks))))
    if decision.calls:
        lines.append(Text(f"  Reached: {', '.join(filter(_is_method, decision.calls))}", "dim"))
    new = sum(not one.known for one in decision.findings)
    last = (
        f"{decision.verdict.upper()}: {new} new finding{'s' * (new != 1)}"
        f" and {len(decision.findings) - new} known"
        f" in {decision.runs} runs, {decision.seconds:.1f} s"
        + f"; {decision.reason}"
        * bool(decision.reason)
    )
    lines += [Text(), Text(printable(last), f"bold {_COLOURS.get(decision.verdict, 'yellow')}")]
    return Text("\n").join(lines)


def _is_method(name: str) -> bool:
    return name not in ("leftovers", "graph", "claim")


def as_json(decision: Decision) -> Json:
    first_failure = decision.first_failure_seconds
    return {
        "format": FORMAT,
        "verdict": decision.verdict,
        "reason": decision.reason,
        "seed": decision.brief.seed,
        "runs": decision.runs,
        "distinct_schedules": decision.distinct_schedules,
        "seconds": round(decision.seconds, 3),
        "first_failure_seconds": None if first_failure is None else round(first_failure, 3),
        "exhausted": False,
        "versions": saver_versions(),
        "saver": decision.saver_class,
        "levels": {level: vars(result) for level, result in decision.levels.items()},
        "calls": {name: count for name, count in decision.calls.items() if _is_method(name)},
        "findings": [
            {
                **vars(one.finding),
                "level": one.level,
                "moves": len(one.case.moves),
                "faults": list(one.case.faults),
                "case": str(one.path),
                "known": one.known,
                "shrunk": one.case.shrunk,
            }
            for one in decision.findings
        ],
        "mended": [signature._asdict() for signature in decision.mended],
    }
