"""Replays a graph's case: exactly, then by the gates' labels, then near the old schedule."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

from thawline.fuzz.cases.case import GraphCase
from thawline.fuzz.cases.recording import record_case
from thawline.fuzz.config.plan import Plan
from thawline.fuzz.events import Replayed
from thawline.fuzz.search.evaluator import GraphEvaluator
from thawline.fuzz.withholding import WITHHELD
from thawline.models.anomalies import Finding
from thawline.models.gates import without_numbers
from thawline.models.history import EffectRan, Waiting
from thawline.models.moves import Disturb, Move, Resume, Schedule
from thawline.models.run import Run

_NEARBY_MAX = 150


def replay_case(evaluator: GraphEvaluator, path: Path, case: GraphCase) -> Replayed:
    schedule = evaluator.testbed.secrets.restore(case.schedule)
    schedule = replace(schedule, setup=evaluator.fitted(schedule.setup))

    def attempt(moves: tuple[Move, ...]) -> tuple[Run, GraphCase]:
        played, findings = evaluator.run(Schedule(schedule.setup, moves))
        now = record_case(evaluator.plan, schedule.setup, played, _same_failure(case, findings))
        if now.finding is None and findings:
            others = ", ".join(dict.fromkeys(finding.anomaly for finding in findings))
            return played, replace(now, note=f"This schedule also shows {others}.")
        return played, now

    def conclude(now: GraphCase, match: str) -> Replayed:
        if now.finding:
            if match == "exactly" and not _has_new_guard(case, evaluator.plan):
                now = replace(now, stopped_by=case.stopped_by)
            return Replayed(path, case, "reproduced", match, now)
        if case.finding and WITHHELD in repr(evaluator.plan.target):
            doubt = "it may need the values that it withholds: pass the flags that hold them"
            return Replayed(path, case, "diverged", doubt, now)
        return Replayed(path, case, "fixed" if case.finding else "passed", match, now)

    played, now = attempt(schedule.moves)
    if not now.finding and (dropped := _dropped_effect(played, case, evaluator.plan)):
        return Replayed(path, case, "diverged", f"`{dropped}` no longer runs at all", now)
    is_exact = len(played.moves) == len(case.moves)
    # In an app that has changed, the old labels may all exist and name other moments.
    if is_exact and (now.finding or not case.finding or _has_new_guard(case, evaluator.plan)):
        return conclude(now, "exactly")
    adapted = _adapt(evaluator, schedule)
    played, now = attempt(adapted)
    if now.finding or (len(played.moves) == len(case.moves) and not case.finding):
        return conclude(now, "by label")
    for moves in islice(_nearby(evaluator, Schedule(schedule.setup, adapted)), _NEARBY_MAX):
        summary = evaluator.visit(Schedule(schedule.setup, moves))
        if case.finding and any(s.anomaly == case.finding.anomaly for s in summary.signatures):
            return conclude(attempt(moves)[1], "near the old schedule")
    if len(played.moves) == len(case.moves):
        return conclude(now, f"{'exactly' if is_exact else 'by label'}, and nothing nearby fails")
    if case.finding and _was_prevented(played, case, evaluator.plan):
        return conclude(now, "the fix rules out its moves, and nothing nearby fails")
    return Replayed(path, case, "diverged", "some of its moves no longer apply", now)


def _has_new_guard(case: GraphCase, plan: Plan) -> bool:
    return (plan.target.guard, plan.target.saver) != (case.target.guard, case.target.saver)


def _dropped_effect(played: Run, case: GraphCase, plan: Plan) -> str | None:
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


def _same_failure(case: GraphCase, findings: list[Finding]) -> Finding | None:
    if case.finding is None:
        return next(iter(findings), None)
    alike = [finding for finding in findings if finding.anomaly == case.finding.anomaly]
    wanted = case.finding.signature
    return min(alike, key=lambda finding: finding.signature != wanted, default=None)


def _was_prevented(played: Run, case: GraphCase, plan: Plan) -> bool:
    """A guard that refuses a call, or makes it wait, keeps it from the gates that it once met."""
    events = played.history.events
    held_off = any(
        isinstance(event, Waiting) or getattr(event, "status", "") == "refused" for event in events
    )
    return held_off or replace(plan.target, app=case.target.app) != case.target


def _adapt(evaluator: GraphEvaluator, schedule: Schedule) -> tuple[Move, ...]:
    """Swap each move that is not open for one that differs only in its numbers."""
    moves: tuple[Move, ...] = ()
    for move in schedule.moves:
        summary = evaluator.visit(Schedule(schedule.setup, moves))
        offered = evaluator.options(summary).get(move.do, [])
        alike = [option for option in offered if _essence(option) == _essence(move)]
        if alike and move not in offered:
            move = alike[0]
        moves += (move,)
    return moves


def _essence(move: Move) -> object:
    if isinstance(move, Disturb):
        return without_numbers(move.at)
    if isinstance(move, Resume):
        return move.worker, move.by_id, [reply.answer for reply in move.replies]
    return move


def _nearby(evaluator: GraphEvaluator, schedule: Schedule) -> Iterator[tuple[Move, ...]]:
    """The same moves, with one disturbance at another gate."""
    moves = schedule.moves
    for index, move in enumerate(moves):
        if isinstance(move, Disturb):
            before = evaluator.visit(Schedule(schedule.setup, moves[:index]))
            for gate in before.view.upcoming if before.view else ():
                yield (*moves[:index], replace(move, at=gate.label), *moves[index + 1 :])
