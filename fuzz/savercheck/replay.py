"""Replays a saver's case: exactly, then with the held call at each of its other gates."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from thawline.fuzz.cases.case import SaverCase
from thawline.fuzz.errors import UsageError
from thawline.fuzz.events import Replayed
from thawline.fuzz.savercheck.evaluator import SaverEvaluator, Trial
from thawline.fuzz.savercheck.recording import record
from thawline.models.store.linearize import Breach
from thawline.models.store.scenario import Ask, Scenario

_NEARBY_MAX = 40


def replay_scenario(evaluator: SaverEvaluator, path: Path, case: SaverCase) -> Replayed:
    def breach_of(trial: Trial) -> Breach | None:
        if case.finding:
            return trial.showing(case.finding.signature)
        return next(iter(trial.breaches), None)

    if not evaluator.traits.shared and case.schedule.needs_processes:
        raise UsageError("it needs a saver that two processes can share")
    trial, match = evaluator.attempt(case.schedule), "exactly"
    if case.finding and not breach_of(trial):
        nearby = map(evaluator.attempt, list(_nearby(trial))[:_NEARBY_MAX])
        if failing := next(filter(breach_of, nearby), None):
            trial, match = failing, "near the old schedule"
    now = record(evaluator, trial, breach_of(trial))
    if now.finding:
        return Replayed(path, case, "reproduced", match, now)
    return Replayed(path, case, "fixed" if case.finding else "passed", match, now)


def _nearby(trial: Trial) -> Iterator[Scenario]:
    """A changed saver sends other statements, so the same number may name another gate."""
    steps = trial.scenario.steps
    for one in trial.run.records:
        step = steps[one.step] if one.step is not None and one.step < len(steps) else None
        if isinstance(step, Ask) and step.at:
            for at in range(1, max(len(one.gates), step.at + 2) + 1):
                moved = (*steps[: one.step], replace(step, at=at), *steps[(one.step or 0) + 1 :])
                yield from [replace(trial.scenario, steps=moved)] * (at != step.at)
