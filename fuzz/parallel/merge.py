"""Makes one report and one corpus of those of several shards."""

from bisect import bisect_right
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from thawline.fuzz.cases.corpus import Corpus
from thawline.fuzz.cases.store import read_case
from thawline.fuzz.coverage.graph import Coverage, Untested
from thawline.fuzz.coverage.races import marks_for
from thawline.fuzz.errors import UsageError
from thawline.fuzz.events import Finished, Found, Replayed, Verdict
from thawline.fuzz.parallel.totals import Totals
from thawline.fuzz.reports.read_json import SavedCoverage, SavedReport, find_case, read_report

_POINTS = 100


def merge(paths: Sequence[Path], corpus: Path) -> Finished:
    """Each path is a `--json` report or a corpus. All is read before anything is written."""
    paths = list({path.resolve(): path for path in paths}.values())
    folders = [path for path in paths if path.is_dir()]
    reports = {path: read_report(path) for path in paths if path not in folders}
    if not reports:
        raise UsageError("merge needs at least one --json report")
    totals = Totals()
    for path, report in reports.items():
        _add(totals, path, report, folders)
    merged, sources = Corpus(corpus), [Corpus(folder) for folder in folders]

    for source in sources:
        for path, case in source.cases.items():
            merged.add(path.name, case)
    saved = list(reports.values())
    new = {f.signature for report in saved for f in report.findings if not f.known}
    findings = []
    for signature, found in sorted(totals.findings.items()):
        path = merged.add(found.path.name, found.case)
        findings.append(Found(merged.cases[path], path, known=signature not in new))
    verdict, reason = _conclude(saved)
    failures = [r.first_failure_seconds for r in saved if r.first_failure_seconds is not None]
    end = Finished(
        verdict,
        reason,
        seed=saved[0].seed if len({report.seed for report in saved}) == 1 else None,
        runs=sum(report.runs for report in saved),
        distinct_schedules=sum(report.distinct_schedules for report in saved),
        seconds=max(report.seconds for report in saved),
        first_failure_seconds=min(failures, default=None),
        findings=tuple(findings),
        replays=tuple(totals.replays.values()),
        coverage=totals.coverage,
    )
    return replace(end, progress=_progress(saved, end))


def _add(totals: Totals, path: Path, report: SavedReport, folders: list[Path]) -> None:
    if report.verdict is None:
        raise UsageError(f"{path} has no verdict: it is a baseline, not the report of a run")
    if report.saver is not None:
        raise UsageError(f"{path} is a report of `gate`, which has no shards to merge")
    for finding in report.findings:
        if (file := find_case(finding.case, path, folders)) is None:
            raise UsageError(f"cannot find {finding.case}, which {path} names: give its corpus too")
        found = Found(read_case(file), file)
        if found.case.finding is None or found.signature != finding.signature:
            raise UsageError(f"{file} does not hold the finding that {path} names it for")
        totals.add_finding(found)
    for one in report.replays:
        with suppress(UsageError):
            if file := find_case(one.case, path, folders):
                case = read_case(file)
                totals.add_replay(
                    Replayed(Path(one.case), case, one.result, one.match, None, one.known)
                )
    if report.coverage:
        totals.add_coverage(Finished(report.verdict, coverage=_coverage(report.coverage)))
        for source, runs in report.runs_by_source.items():
            totals.coverage.runs_by_source[source] += runs


def _coverage(saved: SavedCoverage) -> Coverage:
    questions = {("", number) for number in range(saved.questions)}  # Only their count is kept.
    coverage = Coverage(set(saved.nodes), questions, set(saved.effects), set(saved.faults))
    coverage.tested, coverage.plan = {one.goal for one in saved.tested}, saved.plan
    coverage.race_marks = marks_for(saved.races.known, min(saved.races.tried, saved.races.known))
    for one in saved.untested:
        coverage.want(Untested(one.goal, one.why, one.gap))
    coverage.gates = coverage.complete_runs = len(saved.nodes)  # Only whether there were any.
    return coverage


def _doubt(report: SavedReport, reports: list[SavedReport]) -> str | None:
    """Another shard of the same search may have tested what this one did not."""
    if not (report.coverage and report.coverage.decides):
        return report.reason
    union = _coverage(report.coverage)
    for other in reports:
        if other.coverage and other.coverage.plan == union.plan:
            union.merge(_coverage(other.coverage))
    return union.why_no_pass()


def _conclude(reports: list[SavedReport]) -> tuple[Verdict, str]:
    shards = {report.shard for report in reports if report.shard}
    counts = sorted({int(shard.partition("/")[2]) for shard in shards})
    wanted = [f"{index + 1}/{count}" for count in counts for index in range(count)]
    missing = ", ".join(shard for shard in wanted if shard not in shards)
    reason = f"no report of shard {missing}" if missing else ""
    if any(report.verdict == "fail" for report in reports):
        return "fail", reason
    for report in reports:
        if report.verdict == "inconclusive" and (doubt := _doubt(report, reports)) is not None:
            return "inconclusive", reason or doubt
    return ("inconclusive" if missing else "pass"), reason


def _progress(reports: list[SavedReport], end: Finished) -> tuple[tuple[float, int, int], ...]:
    """Shards meet the same findings, so the curve follows the one that is furthest."""
    points = []
    for step in range(_POINTS):
        seconds = end.seconds * step / _POINTS
        passed = [
            r.progress[: bisect_right(r.progress, seconds, key=lambda p: p[0])] for r in reports
        ]
        latest = [moments[-1] for moments in passed if moments]
        findings = max((point[2] for point in latest), default=0)
        points.append((seconds, sum(point[1] for point in latest), findings))
    return (*points, (end.seconds, end.distinct_schedules, len(end.findings)))
