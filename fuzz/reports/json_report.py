"""The `--json` report. Its fields are public."""

import json
from dataclasses import asdict
from pathlib import Path

from thawline.fuzz.cases.recording import versions
from thawline.fuzz.files import write_whole
from thawline.fuzz.reports.advice import guard_for
from thawline.fuzz.search.events import Finished, Found, SearchEvent
from thawline.models.values import Json

FORMAT = 1


class JsonReport:
    def __init__(self, path: Path) -> None:
        self._path = path

    def __call__(self, event: SearchEvent) -> None:
        if isinstance(event, Finished):
            write_whole(self._path, json.dumps(as_json(event), indent=2) + "\n")


def as_json(end: Finished) -> Json:
    first_failure = end.first_failure_seconds
    document: Json = {
        "format": FORMAT,
        "verdict": end.verdict,
        "reason": end.reason,
        "seed": end.seed,
        "runs": end.runs,
        "distinct_schedules": end.distinct_schedules,
        "seconds": round(end.seconds, 3),
        "first_failure_seconds": None if first_failure is None else round(first_failure, 3),
        "exhausted": end.exhausted,
        "versions": versions(),
        "findings": [_finding(found) for found in end.findings],
    }
    if end.distinct_programs:
        document["distinct_programs"] = end.distinct_programs
    if end.replays:
        document["replays"] = [
            {"case": str(one.path), "result": one.result, "match": one.match, "known": one.known}
            for one in end.replays
        ]
    if end.progress:
        document["progress"] = [[round(seconds, 1), *counts] for seconds, *counts in end.progress]
    if end.shard:
        document["shard"] = end.shard
    if end.coverage:
        document["coverage"] = {
            "nodes": sorted(end.coverage.nodes),
            "questions": len(end.coverage.questions),
            "effects": sorted(end.coverage.effects),
            "faults": sorted(end.coverage.faults),
            "untested": [
                asdict(one.goal) | {"why": one.why, "gap": one.is_gap}
                for one in end.coverage.untested
            ],
            "tested": list(map(asdict, sorted(end.coverage.tested))),
            "plan": end.coverage.plan,
            "decides": any(one.is_gap and str(one) in end.reason for one in end.coverage.untested),
        }
    return document


def _finding(found: Found) -> Json:
    case, finding = found.case, found.case.finding
    assert finding is not None
    return {
        "anomaly": finding.anomaly,
        "subject": finding.subject,
        "cause": finding.cause,
        "expected": finding.expected,
        "observed": finding.observed,
        "moves": len(case.moves),
        "faults": list(case.faults),
        "case": str(found.path),
        "known": found.known,
        "shrunk": case.shrunk,
        "guard": guard_for(case),
    }
