"""Shrinks a stored case again: time may have cut it short, or the app may have changed."""

from dataclasses import replace
from pathlib import Path

from thawline.fuzz.cases.case import Case
from thawline.fuzz.cases.recording import record_case
from thawline.fuzz.driver.lab import Lab
from thawline.fuzz.errors import Inconclusive
from thawline.fuzz.search.explorer import Explorer
from thawline.fuzz.search.polish import Polisher
from thawline.fuzz.search.replay import replay_case
from thawline.fuzz.targets.paths import located


def reshrink(lab: Lab, path: Path, case: Case) -> Case:
    """Raises `Inconclusive` if the case no longer gives its finding."""
    return lab.without_secrets(lambda emit: _reshrink(lab, path, case), lambda event: None)


def _reshrink(lab: Lab, path: Path, case: Case) -> Case:
    assert case.finding is not None
    signature = case.finding.signature
    plan = replace(case.plan, target=located(case.target, path))
    with plan.engine(lab) as engine:
        explorer = Explorer(lab, engine, plan)
        now = replay_case(explorer, path, case).now
        if now is None or now.finding is None or now.finding.signature != signature:
            raise Inconclusive("it no longer gives its finding")
        schedule = now.schedule
        polisher = Polisher(explorer, signature, explorer.visit(schedule), [schedule.setup])
        polisher.polish()
        best = polisher.best.schedule
        played, findings = explorer.run(best)
    finding = next((finding for finding in findings if finding.signature == signature), None)
    if finding is None:
        raise Inconclusive("its finding does not come every time")
    shrunk = record_case(plan, best.setup, played, finding)
    return replace(shrunk, target=case.target, note=case.note, needs=case.needs, seed=case.seed)
