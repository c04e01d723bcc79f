"""An app's text that would be markup in one format or another."""

from dataclasses import replace
from pathlib import Path

from thawline.fuzz.coverage.graph import Coverage
from thawline.fuzz.events import Finished, Found
from thawline.fuzz.reports.summary import Summary

MARKUP = "</script><img src=x onerror=\"document.title='!'\">]]> | ``` [a](b) *c* &amp; </details>"
TEXT = f"{MARKUP}\n# \x00\x1b[31m\uffff\ud800"


def hostile_summary(case):
    words = dict.fromkeys(("subject", "cause", "expected", "observed"), TEXT)
    case = replace(
        case,
        note=TEXT,
        finding=replace(case.finding, **words),
        story=tuple(replace(line, text=TEXT) for line in case.story),
        checkpoints=tuple(replace(one, by=TEXT) for one in case.checkpoints),
    )
    coverage = Coverage({TEXT}, effects={TEXT})
    end = Finished("fail", TEXT, findings=(Found(case, Path(TEXT)),), coverage=coverage)
    return Summary(end, notices=(TEXT,))
