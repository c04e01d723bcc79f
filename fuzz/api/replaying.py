"""Replays one case as a test."""

from dataclasses import replace
from pathlib import Path

from thawline.fuzz.api.checking import STORY_WIDTH, in_shared_lab
from thawline.fuzz.cases.store import read_case
from thawline.fuzz.cli.settings import writable_from_settings
from thawline.fuzz.errors import UsageError
from thawline.fuzz.reports.failure import report
from thawline.fuzz.search.plan import Plan
from thawline.fuzz.search.replay import replay
from thawline.fuzz.targets.paths import located
from thawline.fuzz.targets.target import is_users


def replay_for_test(path: Path, as_recorded: bool) -> tuple[str, str]:
    """Why the test fails, and why it is skipped. Both are empty if it passes."""
    case = read_case(path)

    def adjust(plan: Plan, path: Path) -> Plan:
        writable = writable_from_settings() if is_users(plan.target.app) else ()
        return replace(plan, target=replace(located(plan.target, path), writable=writable))

    end = in_shared_lab(
        None, lambda lab: replay(lab, [(path, case)], adjust, lambda event: None, as_recorded)
    )
    (one,) = end.replays
    if one.result == "skipped":
        # A broken target must not turn its regression tests into skips.
        if not one.match.startswith("it needs"):
            raise UsageError(one.match)
        return "", one.match
    if end.verdict == "pass":
        return "", ""
    story = report(one.now, path, STORY_WIDTH).plain if one.now else ""
    return f"{one.result} ({one.match})\n\n{story}", ""
