"""The named things that a search is to test, and which of them a run or a script gets to."""

from collections.abc import Iterator

from thawline.fuzz.coverage.graph import Coverage, Goal
from thawline.fuzz.search.oracle.paths import questions_of
from thawline.models.checks.facts import Call, Facts, node_of
from thawline.models.history import (
    Answered,
    Asked,
    CallEnded,
    CallStarted,
    Disturbed,
    EffectRan,
    Loaded,
    Moved,
    TaskStarted,
)
from thawline.models.moves import Resume, Thaw
from thawline.models.reference import Answers, Question, Reference, Script
from thawline.models.run import Run
from thawline.models.tools import ToolLeft
from thawline.models.values import Json, canonical

ANY_EFFECT = Goal("contract", "at-most-once")


def input_goal(turn: int) -> Goal:
    return Goal("input", str(turn + 1))


def answer_goal(answer: Json, place: str = "") -> Goal:
    return Goal("answer", answer if isinstance(answer, str) else canonical(answer), place)


def effect_race(name: str, turn: int) -> Goal:
    return Goal("effect", name, f"turn {turn + 1}")


def question_race(question: Question) -> Goal:
    ordinal = f", question {question.position + 1}" * bool(question.position)
    return Goal("question", node_of(question.task), f"turn {question.task.turn + 1}{ordinal}")


def races_along(script: Script, reference: Reference) -> set[Goal]:
    effects = reference.outcome(script).effects
    races = {effect_race(effect.name, effect.task.turn) for effect in effects}
    return races | set(map(question_race, questions_of(script)))


def answers_along(script: Script) -> set[Goal]:
    steps = (step for step in script if isinstance(step, Answers))
    return {answer_goal(answer) for step in steps for _, answer in step.given}


def _reached_by(played: Run) -> Iterator[Goal]:
    facts = Facts(played.history)
    yield from (Goal("fault", fault) for fault in played.needed)
    yield from (Goal("node", node_of(event.task)) for _, event in facts.each(TaskStarted))
    for _, ran in facts.each(EffectRan):
        yield from (Goal("effect", ran.effect.name), ANY_EFFECT)
    yield from (Goal("effect", name, function) for name, function in played.declared)
    for report in played.tool_reports:
        if isinstance(report, ToolLeft) and report.how == "returned":
            yield Goal("tool", report.name)
    for call in facts.calls.values():
        if call.ok and call.started.kind == "invoke" and call.number in facts.last_checkpoints:
            yield input_goal(call.started.turn)
    served = {event.call for _, event in facts.each(Answered) if facts.calls[event.call].ok}
    for move in (*played.moves, *played.ending):
        if isinstance(move, Resume) and move.call in served:
            yield from (answer_goal(reply.answer) for reply in move.replies)
    for index, held in facts.each(Disturbed):
        if held.how == "freeze" and _is_raced(facts, facts.calls[held.call], index):
            yield from _races_at(facts, held, index)


def _is_raced(facts: Facts, call: Call, held_at: int) -> bool:
    """A second call was sent before it thawed, even one that then waited or was refused."""
    thaws = (at for at, one in facts.each(Moved) if at > held_at and one.move == Thaw(call.number))
    thawed_at = next(thaws, call.end)
    return any(
        held_at < other.start < thawed_at and not other.is_edit and other.overlaps(call)
        for other in facts.calls.values()
    )


def _races_at(facts: Facts, held: Disturbed, index: int) -> Iterator[Goal]:
    call = facts.calls[held.call]
    if held.gate.kind == "effect":
        yield effect_race(held.gate.name, call.started.turn)
    has_loaded = any(at < index and one.call == held.call for at, one in facts.each(Loaded))
    if has_loaded and held.gate.kind in ("node", "effect", "model"):
        yield from (question_race(question) for question, _ in call.started.answers)


def add_run(coverage: Coverage, played: Run) -> None:
    coverage.tested.update(_reached_by(played))
    coverage.faults |= played.needed
    coverage.gates += len(played.trace)
    coverage.complete_runs += played.history.stored is not None
    resumes: set[int] = set()
    for event in played.history.events:
        match event:
            case TaskStarted():
                coverage.nodes.add(node_of(event.task))
            case Asked():
                coverage.questions.add((node_of(event.question.task), event.question.position))
            case EffectRan():
                coverage.effects.add(event.effect.name)
            case CallStarted(kind="resume"):
                resumes.add(event.call)
            case CallEnded() if event.call in resumes:
                coverage.resumes += 1
                coverage.accepted_resumes += event.status != "refused"
