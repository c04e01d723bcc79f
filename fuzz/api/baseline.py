"""Baselines: the findings that a team knows of, with the cases that show them."""

import json
from dataclasses import dataclass
from pathlib import Path

from thawline.fuzz.errors import UsageError
from thawline.fuzz.files import check_writable, read_json, write_whole
from thawline.fuzz.reports.json_report import FORMAT
from thawline.fuzz.reports.read_json import SavedReport, find_case, read_report
from thawline.models.anomalies import Signature
from thawline.models.values import Json

Baseline = dict[Signature, Path | None]
"""Each known finding, with its case if that can be found."""


@dataclass(frozen=True)
class Changes:
    added: tuple[Signature, ...]
    kept: tuple[Signature, ...]
    gone: tuple[Signature, ...]


def read_baseline(path: Path) -> Baseline:
    return _findings_of(read_report(path), path)


def _findings_of(report: SavedReport, path: Path) -> Baseline:
    return {finding.signature: find_case(finding.case, path) for finding in report.findings}


def cases_folder(baseline: Path) -> Path:
    return baseline.with_name(f"{baseline.stem}-cases")


def write_baseline(report_path: Path, path: Path) -> Changes:
    """Add the report's findings. An old one goes only if the report replayed it as fixed."""
    check_writable(path)
    report = read_report(report_path)
    found = _findings_of(report, report_path)
    for finding in report.findings:
        if found[finding.signature] is None:
            raise UsageError(f"cannot find {finding.case}, a case that {report_path} names")
    old = read_baseline(path) if path.is_file() else {}
    fixed = {Path(one.case).name for one in report.replays if one.known and one.result == "fixed"}
    replayed = {s for s, case in old.items() if case and case.name in fixed}
    replayed |= {one.signature for one in report.mended if old.get(one.signature)}
    gone = replayed - found.keys()
    entries = {s: case for s, case in (old | found).items() if s not in gone}

    folder = cases_folder(path)
    texts = {signature: _text_of(case) for signature, case in entries.items() if case}
    findings: list[Json] = []
    copies: set[Path] = set()
    for signature, case in sorted(entries.items()):
        findings.append(signature._asdict())
        if case:
            copy = folder / case.name
            while copy in copies:
                copy = copy.with_stem(f"{copy.stem}+")
            copies.add(copy)
            write_whole(copy, texts[signature])
            findings[-1]["case"] = copy.relative_to(path.parent).as_posix()
    write_whole(path, json.dumps({"format": FORMAT, "findings": findings}, indent=2) + "\n")
    for case in old.values():
        if case and case.parent == folder and case not in copies:
            case.unlink(missing_ok=True)
    return Changes(
        added=tuple(sorted(found.keys() - old.keys())),
        kept=tuple(sorted(old.keys() - gone)),
        gone=tuple(sorted(gone)),
    )


def _text_of(case: Path) -> str:
    read_json(case)
    content = case.read_bytes()
    return content.decode(json.detect_encoding(content))
