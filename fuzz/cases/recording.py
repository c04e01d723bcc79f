"""Makes a case of a run, with its story, so that it can be read without being replayed."""

import platform
from dataclasses import replace
from functools import cache
from importlib.metadata import version

from thawline.fuzz.cases.case import Case, Needs
from thawline.fuzz.cases.story import ledger_lines, lineage_tree, tell
from thawline.fuzz.cases.tree import checkpoints
from thawline.fuzz.driver.engine import Played
from thawline.fuzz.driver.environment import HASH_SEED
from thawline.fuzz.search.plan import Plan
from thawline.fuzz.targets.paths import relative
from thawline.models.anomalies import Finding
from thawline.models.moves import FAULTS, Setup

_PACKAGES = (
    "thawline",
    "langgraph",
    "langgraph-checkpoint",
    "langgraph-checkpoint-postgres",
    "psycopg",
    "hypothesis",
)


@cache
def versions() -> dict[str, str]:
    installed = {package: version(package) for package in _PACKAGES}
    return installed | {"python": platform.python_version(), "PYTHONHASHSEED": HASH_SEED}


def record_case(plan: Plan, setup: Setup, played: Played, finding: Finding | None) -> Case:
    return Case(
        target=replace(relative(plan.target), writable=()),
        contract=plan.contract,
        faults=tuple(fault for fault in FAULTS if fault in played.needed),
        durability=setup.durability,
        use_async=setup.use_async,
        program=setup.program,
        conversation=setup.conversation,
        pause_before=setup.pause_before,
        needs=Needs(pgbouncer=plan.pgbouncer),
        moves=played.moves,
        verdict="fail" if finding else "pass",
        finding=finding,
        versions=versions(),
        story=tell(played.history, len(played.moves)),
        lineage=lineage_tree(played.history),
        ledger=ledger_lines(played.history),
        checkpoints=checkpoints(played.history, len(played.moves)),
    )
