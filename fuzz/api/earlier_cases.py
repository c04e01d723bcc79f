"""Chooses the cases of the baseline and the corpus that a search replays."""

from pathlib import Path

from thawline.fuzz.api.baseline import Baseline
from thawline.fuzz.cases.case import Case, Cases, GraphCase, SaverCase
from thawline.fuzz.cases.corpus import Corpus
from thawline.fuzz.cases.store import read_case
from thawline.fuzz.config.limits import Limits
from thawline.fuzz.config.paths import located, relative
from thawline.fuzz.config.plan import Plan, SaverPlan
from thawline.fuzz.config.target import Target
from thawline.fuzz.errors import UsageError
from thawline.fuzz.events import Notice
from thawline.fuzz.withholding import WITHHELD
from thawline.models.faults import needs_async

_UNREAD_MAX = 3


def earlier_cases(
    plan: Plan | SaverPlan, limits: Limits, baseline: Baseline
) -> tuple[Cases, list[Notice]]:
    """With a remark on each that should have been among them."""
    cases: dict[Path, Case] = {}
    corpus = Corpus(limits.corpus)
    notices = [Notice(why) for why in corpus.unread.values()][:_UNREAD_MAX]
    for signature, path in baseline.items():
        try:
            if path is None:
                raise UsageError("its case is missing")
            case = read_case(path)
            if isinstance(plan, Plan):
                _check_known_case(plan, limits, path, case)
            cases[path] = case
        except UsageError as why:
            if path and isinstance(plan, SaverPlan):  # Or its finding would count as mended.
                raise
            notices.append(Notice(f"known, not replayed: {': '.join(signature)}: {why}"))
    if isinstance(plan, SaverPlan):
        # One saver's cases are worth trying on any other. A damaged one must not go untried.
        for path in sorted(limits.corpus.rglob("*.json")):
            if path.name.startswith("gate-") or (
                path in corpus.unread and b'"gate"' in path.read_bytes()
            ):
                cases[path] = read_case(path)
        cases |= {path: case for path, case in corpus.cases.items() if isinstance(case, SaverCase)}
    else:
        cases |= {
            path: case
            for path, case in corpus.cases.items()
            if isinstance(case, GraphCase)
            and _is_same(_own(case, path), relative(plan.target))
            and _allows(plan, limits, case)
        }
    return tuple(cases.items()), notices


def _check_known_case(plan: Plan, limits: Limits, path: Path, case: Case) -> None:
    """It runs under today's guard and saver, which may be what fixed it."""
    if isinstance(case, SaverCase) or _own(case, path).app != relative(plan.target).app:
        raise UsageError("its case is of another target")
    if not _allows(plan, limits, case):
        raise UsageError("its case needs other faults or settings")


def _allows(plan: Plan, limits: Limits, case: GraphCase) -> bool:
    return (
        set(case.faults) <= set(plan.faults)
        and case.needs.pgbouncer == plan.pgbouncer
        and case.durability in limits.durabilities
        and (case.use_async or not needs_async(plan.faults))
        and (case.finding is None or case.finding.breaks(plan.contract))
    )


def _own(case: GraphCase, path: Path) -> Target:
    return relative(located(case.target, path))


def _is_same(recorded: Target, now: Target) -> bool:
    """But for the settings that hold secrets, or that differ by machine."""
    free = {"inputs", "env", "http", "config", "context", "writable", "allow_processes"}
    return all(
        name in free
        or (name == "answers" and not now.answers)
        or WITHHELD in repr(value)
        or value == getattr(now, name)
        for name, value in vars(recorded).items()
    )
