"""Reports on disk, and searches in a process of their own."""

import json
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from thawline.fuzz.cases.store import path_for, write_case
from thawline.fuzz.coverage.graph import Coverage
from thawline.fuzz.events import Finished, Found
from thawline.fuzz.reports.json_report import as_json
from thawline.fuzz.reports.summary import Summary

COMMAND = [sys.executable, "-u", "-c", "from thawline.fuzz.cli.main import main; main()"]
PATIENCE_SECONDS = 120


def load(path):
    return json.loads(Path(path).read_text())


def anomalies(path, **wanted):
    findings = load(path)["findings"]
    return sorted(f["anomaly"] for f in findings if wanted.items() <= f.items())


def save_report(path, cases, corpus="found", **fields):
    findings = tuple(Found(case, path_for(Path(corpus), case)) for case in cases)
    for found in findings:
        write_case(found.path, found.case)
    fields = {"verdict": "fail" if cases else "pass", "coverage": Coverage({"tools"})} | fields
    Path(path).write_text(as_json(Summary(Finished(findings=findings, **fields))))


@contextmanager
def started(line):
    with psutil.Popen([*COMMAND, *line.split()], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            with suppress(psutil.NoSuchProcess):
                process.kill()


def read_until(process, text):
    for line in process.stdout:
        if text in line:
            return
    raise AssertionError(f"it ended without printing {text!r}")


def descendants(process, argument):
    found = []
    for child in process.children(recursive=True):
        with suppress(psutil.Error):
            if argument in child.cmdline():
                found.append(child)
    return found
