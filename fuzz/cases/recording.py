"""Makes a case of a run, with its story, so that it can be read without being replayed."""

from dataclasses import replace

from thawline.fuzz.cases.case import GraphCase, Needs
from thawline.fuzz.cases.story import ledger_lines, tell
from thawline.fuzz.cases.tree import checkpoints
from thawline.fuzz.cases.versions import versions
from thawline.fuzz.config.paths import relative
from thawline.fuzz.config.plan import Plan
from thawline.models.anomalies import Finding
from thawline.models.faults import FAULTS
from thawline.models.moves import Setup
from thawline.models.run import Run


def record_case(plan: Plan, setup: Setup, played: Run, finding: Finding | None) -> GraphCase:
    return GraphCase(
        target=replace(relative(plan.target), writable=()),
        contract=plan.contract,
        faults=tuple(fault for fault in FAULTS if fault in played.needed),
        durability=setup.durability,
        use_async=setup.use_async,
        program=setup.program,
        conversation=setup.conversation,
        pause_before=setup.pause_before,
        variation=setup.variation,
        needs=Needs(pgbouncer=plan.pgbouncer),
        moves=played.moves,
        verdict="fail" if finding else "pass",
        finding=finding,
        versions=versions() | played.versions,
        story=tell(played.history, len(played.moves)),
        ledger=ledger_lines(played.history),
        checkpoints=checkpoints(played.history, len(played.moves)),
    )
