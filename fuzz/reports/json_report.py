"""The `--json` report. Its fields are public."""

import json
from dataclasses import asdict

from thawline.fuzz.cases.case import level_of
from thawline.fuzz.cases.versions import saver_versions, versions
from thawline.fuzz.coverage.saver import SaverCoverage
from thawline.fuzz.events import Found
from thawline.fuzz.reports.advice import guard_for
from thawline.fuzz.reports.summary import Summary
from thawline.models.values import Json

FORMAT = 1


def as_json(summary: Summary) -> str:
    end, first_failure = summary.end, summary.end.first_failure_seconds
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
        "versions": saver_versions() if end.levels else versions(),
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
        document["runs_by_source"] = end.coverage.runs_by_source
        document["coverage"] = {
            "races": dict(zip(("known", "tried"), end.coverage.races, strict=True)),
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
    if end.levels:
        document |= _of_saver(end.levels) | {"mended": [one._asdict() for one in end.gone]}
        for entry, found in zip(document["findings"], end.findings, strict=True):
            entry |= {"level": level_of(found.case), "guard": None}
    return json.dumps(document, indent=2) + "\n"


def _of_saver(coverage: SaverCoverage) -> Json:
    levels = {}
    for level, result in coverage.results.items():
        verdict, notes = coverage.judged(level)
        levels[level] = {
            "verdict": verdict,
            "runs": result.runs,
            "set_aside": result.set_aside,
            "notes": notes,
        }
    calls = dict(sorted(coverage.calls.items()))
    return {"saver": coverage.saver_class, "levels": levels, "calls": calls}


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
