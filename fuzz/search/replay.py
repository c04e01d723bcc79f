"""Replays cases: exactly, then by the gates' labels, then by searching near the old schedule."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from importlib.metadata import PackageNotFoundError, version
from itertools import islice
from pathlib import Path

from packaging.specifiers import SpecifierSet

from thawline.fuzz.cases.case import Case
from thawline.fuzz.cases.recording import record_case
from thawline.fuzz.driver.engine import Played
from thawline.fuzz.driver.lab import Lab, Stopped
from thawline.fuzz.errors import Inconclusive, UsageError
from thawline.fuzz.guarded.registry import assumption
from thawline.fuzz.postgres.server import find_pgbouncer
from thawline.fuzz.search.events import Conclusion, Emit, Finished, Found, Notice, Replayed
from thawline.fuzz.search.explorer import Explorer
from thawline.fuzz.search.plan import Plan
from thawline.fuzz.withholding import WITHHELD
from thawline.models.anomalies import Finding
from thawline.models.history import EffectRan, Waiting
from thawline.models.moves import Disturb, Move, Resume, Schedule

_NEARBY_MAX = 150
_NUMBERS = re.compile(r" \(step -?\d+\)| #\d+")

Adjust = Callable[[Plan, Path], Plan]
"""Applies the command's own options to a case's plan."""


def replay(
    lab: Lab,
    cases: Sequence[tuple[Path, Case]],
    adjust: Adjust,
    emit: Emit,
    as_recorded: bool = False,
    skip_unmet: bool = True,
) -> Finished:
    return lab.without_secrets(
        lambda tell: _replay(lab, cases, adjust, tell, as_recorded, skip_unmet), emit
    )


def _replay(
    lab: Lab,
    cases: Sequence[tuple[Path, Case]],
    adjust: Adjust,
    emit: Emit,
    as_recorded: bool,
    skip_unmet: bool,
) -> Finished:
    began = time.monotonic()
    replays: list[Replayed] = []
    fingerprints: set[bytes] = set()
    runs, first_failure = 0, None
    with ExitStack() as engines, suppress(Stopped):
        explorer: Explorer | None = None
        for path, case in cases:
            plan = adjust(case.plan, path)
            try:
                _check_needs(case, plan, versions_matter=skip_unmet)
                if explorer and _same_workers(explorer.plan, plan):
                    explorer = Explorer(lab, explorer.engine, _with_secrets(lab, plan))
                else:
                    explorer = None
                    engines.close()
                    engine = engines.enter_context(plan.engine(lab))
                    explorer = Explorer(lab, engine, _with_secrets(lab, plan))
                replays.append(replay_case(explorer, path, case))
                runs, fingerprints = runs + explorer.runs, fingerprints | explorer.fingerprints
            except Inconclusive as doubt:
                replays.append(Replayed(path, case, "diverged", str(doubt)))
            except UsageError as unmet:
                if not skip_unmet:
                    raise
                replays.append(Replayed(path, case, "skipped", str(unmet)))
            if first_failure is None and replays[-1].result == "reproduced":
                first_failure = time.monotonic() - began
            emit(replays[-1])
    guards = {one.now.target.guard for one in replays if one.now and one.now.ledger}
    for assumed in filter(None, map(assumption, sorted(guards))):
        emit(Notice(assumed))
    verdict, reason = _conclude(replays, as_recorded, complete=len(replays) == len(cases))
    return Finished(
        verdict,
        reason,
        runs=runs,
        distinct_schedules=len(fingerprints),
        seconds=time.monotonic() - began,
        first_failure_seconds=first_failure,
        findings=tuple(
            Found(one.now, one.path, known=as_recorded and one.as_recorded)
            for one in replays
            if one.result == "reproduced" and one.now
        ),
        replays=tuple(replays),
    )


def _with_secrets(lab: Lab, plan: Plan) -> Plan:
    """What callers send may hold a secret that this command has too."""
    inputs, answers = lab.secrets.restore((plan.target.inputs, plan.target.answers))
    return replace(plan, target=replace(plan.target, inputs=inputs, answers=answers))


def _same_workers(one: Plan, other: Plan) -> bool:
    return (one.target, one.pgbouncer) == (other.target, other.pgbouncer)


def _check_needs(case: Case, plan: Plan, versions_matter: bool) -> None:
    if plan.pgbouncer and find_pgbouncer() is None:
        raise UsageError("it needs PgBouncer, which is not installed")
    for package, specifier in case.needs.versions.items() if versions_matter else ():
        try:
            installed = version(package)
        except (PackageNotFoundError, ValueError):
            raise UsageError(f"it needs {package}, which is not installed") from None
        if not SpecifierSet(specifier).contains(installed, prereleases=True):
            raise UsageError(f"it needs {package}{specifier}, and {installed} is installed")


def _conclude(replays: list[Replayed], as_recorded: bool, complete: bool) -> tuple[Conclusion, str]:
    ran = [one for one in replays if one.result != "skipped"]
    judged = [one for one in ran if one.result != "diverged"]
    if any(not one.as_recorded if as_recorded else one.result == "reproduced" for one in judged):
        return "fail", ""
    if not complete:
        return "inconclusive", "interrupted before all cases were replayed"
    if len(judged) < len(ran):
        return "inconclusive", "a replay diverged from its case"
    return ("pass", "") if ran else ("inconclusive", "no case could run here")


def replay_case(explorer: Explorer, path: Path, case: Case) -> Replayed:
    schedule = explorer.lab.secrets.restore(case.schedule)
    schedule = replace(schedule, setup=explorer.fitted(schedule.setup))

    def attempt(moves: tuple[Move, ...]) -> tuple[Played, Case]:
        played, findings = explorer.run(Schedule(schedule.setup, moves))
        now = record_case(explorer.plan, schedule.setup, played, _same_failure(case, findings))
        if now.finding is None and findings:
            others = ", ".join(dict.fromkeys(finding.anomaly for finding in findings))
            return played, replace(now, note=f"This schedule also shows {others}.")
        return played, now

    def conclude(now: Case, match: str) -> Replayed:
        if now.finding:
            return Replayed(path, case, "reproduced", match, now)
        if case.finding and WITHHELD in repr(explorer.plan.target):
            doubt = "it may need the values that it withholds: pass the flags that hold them"
            return Replayed(path, case, "diverged", doubt, now)
        return Replayed(path, case, "fixed" if case.finding else "passed", match, now)

    played, now = attempt(schedule.moves)
    if not now.finding and (dropped := _dropped_effect(played, case, explorer.plan)):
        return Replayed(path, case, "diverged", f"`{dropped}` no longer runs at all", now)
    is_exact = len(played.moves) == len(case.moves)
    # In an app that has changed, the old labels may all exist and name other moments.
    if is_exact and (now.finding or not case.finding or _has_new_guard(case, explorer.plan)):
        return conclude(now, "exactly")
    adapted = _adapt(explorer, schedule)
    played, now = attempt(adapted)
    if now.finding or (len(played.moves) == len(case.moves) and not case.finding):
        return conclude(now, "by label")
    for moves in islice(_nearby(explorer, Schedule(schedule.setup, adapted)), _NEARBY_MAX):
        verdict = explorer.visit(Schedule(schedule.setup, moves))
        if case.finding and any(s.anomaly == case.finding.anomaly for s in verdict.signatures):
            return conclude(attempt(moves)[1], "near the old schedule")
    if len(played.moves) == len(case.moves):
        return conclude(now, f"{'exactly' if is_exact else 'by label'}, and nothing nearby fails")
    if case.finding and _was_prevented(played, case, explorer.plan):
        return conclude(now, "the fix rules out its moves, and nothing nearby fails")
    return Replayed(path, case, "diverged", "some of its moves no longer apply", now)


def _has_new_guard(case: Case, plan: Plan) -> bool:
    return (plan.target.guard, plan.target.saver) != (case.target.guard, case.target.saver)


def _dropped_effect(played: Played, case: Case, plan: Plan) -> str | None:
    """The undisturbed runs have the guard too, so they would not miss an effect that it skips."""
    finding = case.finding
    if (
        not finding
        or finding.anomaly != "duplicate-effect"
        or plan.target.guard == case.target.guard
    ):
        return None
    ran = {event.effect.name for event in played.history.events if isinstance(event, EffectRan)}
    return None if finding.subject in ran else finding.subject


def _same_failure(case: Case, findings: list[Finding]) -> Finding | None:
    if case.finding is None:
        return next(iter(findings), None)
    alike = [finding for finding in findings if finding.anomaly == case.finding.anomaly]
    wanted = case.finding.signature
    return min(alike, key=lambda finding: finding.signature != wanted, default=None)


def _was_prevented(played: Played, case: Case, plan: Plan) -> bool:
    """A guard that refuses a call, or makes it wait, keeps it from the gates that it once met."""
    events = played.history.events
    held_off = any(
        isinstance(event, Waiting) or getattr(event, "status", "") == "refused" for event in events
    )
    return held_off or replace(plan.target, app=case.target.app) != case.target


def _adapt(explorer: Explorer, schedule: Schedule) -> tuple[Move, ...]:
    """Swap each move that is not open for one that differs only in its numbers."""
    moves: tuple[Move, ...] = ()
    for move in schedule.moves:
        verdict = explorer.visit(Schedule(schedule.setup, moves))
        offered = explorer.options(verdict).get(move.do, [])
        alike = [option for option in offered if _essence(option) == _essence(move)]
        if alike and move not in offered:
            move = alike[0]
        moves += (move,)
    return moves


def _essence(move: Move) -> object:
    if isinstance(move, Disturb):
        return _NUMBERS.sub("", move.at)
    if isinstance(move, Resume):
        return move.worker, move.by_id, [reply.answer for reply in move.replies]
    return move


def _nearby(explorer: Explorer, schedule: Schedule) -> Iterator[tuple[Move, ...]]:
    """The same moves, with one disturbance at another gate."""
    moves = schedule.moves
    for index, move in enumerate(moves):
        if isinstance(move, Disturb):
            before = explorer.visit(Schedule(schedule.setup, moves[:index]))
            for gate in before.view.upcoming if before.view else ():
                yield (*moves[:index], replace(move, at=gate.label), *moves[index + 1 :])
