"""The level `ownership`: a second writer takes a thread over, and the first must be refused."""

import math

from thawline.fuzz.config.limits import Limits
from thawline.fuzz.config.plan import Plan
from thawline.fuzz.config.target import Target
from thawline.fuzz.savercheck import fixed_scenarios
from thawline.fuzz.savercheck.evaluator import StoreEvaluator
from thawline.fuzz.savercheck.search import SaverSearch
from thawline.fuzz.search import campaign
from thawline.models.store.scenario import Scenario

_FENCE_RUNS = 60


def check_claims(search: SaverSearch, evaluator: StoreEvaluator) -> None:
    """Through the saver's own method for a claim, if it has one."""
    result, has_claims = search.results["ownership"], "claim" in evaluator.traits.methods
    for steps in fixed_scenarios.takeovers("B" if evaluator.traits.shared else "A"):
        trial = search.attempt(evaluator, "ownership", Scenario(steps, use_async=has_claims))
        if "ownership" in search.plan.required:
            search.examine(evaluator, trial)
        if any(not search.findings.is_known(one.finding.signature) for one in trial.breaches):
            result.failure = "fail" if has_claims else "absent"
            result.notes.append(trial.breaches[0].finding.cause)
            return


def check_fence(search: SaverSearch, guard: str, seconds: float) -> None:
    """Through a guard, by a search on a built-in app."""
    result, is_timed = (
        search.results["ownership"],
        seconds < math.inf and not search.limits.is_default,
    )
    plan = Plan(
        Target("chat", guard, search.plan.saver),
        "linear",
        ("overlap", "lease-expiry"),
        reopens_saver=True,
    )
    limits = Limits(search.seed, seconds if is_timed else None, search.limits.runs or _FENCE_RUNS)
    end = campaign.fuzz(search.testbed, plan, limits, lambda event: None)
    search.set_deadline()
    search.runs += end.runs
    search.fingerprints |= end.fingerprints
    result.runs = end.runs if end.verdict != "inconclusive" else 0
    for found in end.findings:
        if found.signature.anomaly in ("forked-lineage", "lost-write"):
            result.failure = "fail"
            result.notes.append(found.signature.cause)
            if "ownership" in search.plan.required:
                search.findings.report(found.case)
                search.stop_if_enough()
