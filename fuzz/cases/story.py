"""Puts a history into words."""

from collections.abc import Iterator
from dataclasses import replace

from thawline.fuzz.cases.case import CallState, Line
from thawline.models.checks.branches import tool_in
from thawline.models.checks.effects import describe_effect, ledger
from thawline.models.checks.facts import Facts, shown
from thawline.models.faults import DISTURBANCES
from thawline.models.history import (
    UNSEEN,
    ActedBeforeAsking,
    Answered,
    CallEnded,
    Disturbed,
    EffectRan,
    Event,
    History,
    Moved,
    Outlasted,
    Passed,
    Paused,
    StoreUsed,
    Stuck,
    Waiting,
    WentOn,
)
from thawline.models.moves import (
    Continue,
    Delete,
    Expire,
    Heal,
    Invoke,
    Move,
    OtherThread,
    Reply,
    Resend,
    Resume,
    Rewind,
    Skew,
    Start,
    Thaw,
    Update,
)

_VALUE_LENGTH_MAX = 70

_STATES: dict[str, CallState] = {"is held": "frozen", "is cut off": "frozen", "is killed": "killed"}


def tell(history: History, moves_given: int) -> tuple[Line, ...]:
    return tuple(line for _, line in told(history, moves_given))


def told(history: History, moves_given: int) -> Iterator[tuple[int, Line]]:
    """Each line, with the index of its event."""
    facts = Facts(history)
    counted = {entry.index for entry in ledger(facts)}
    moves_made = 0
    raced = {one.gate.resource for _, one in facts.each(Disturbed) if one.gate.is_statement}
    for index, event in enumerate(history.events):
        if isinstance(event, Moved | Disturbed):
            if moves_made == moves_given and moves_given:
                yield index, Line("", "no more faults: the thread is finished", "ending")
            moves_made += 1
        # A service sends dozens of statements that have no part in the story.
        if isinstance(event, Passed | StoreUsed) and not _is_to_the_point(facts, event, raced):
            continue
        if isinstance(event, EffectRan):
            worker, effect = facts.calls[event.call].started.worker, describe_effect(event.effect)
            if index in counted:
                yield index, Line(worker, f"call {event.call} runs {effect}", "effect", event.call)
            else:
                text = f"call {event.call} repeats {effect}; its key stops it"
                yield index, Line(worker, text, call=event.call)
        elif line := _line(facts, event):
            call = getattr(event.move if isinstance(event, Moved) else event, "call", 0)
            yield index, replace(line, call=call, state=_state(event))


def _is_to_the_point(facts: Facts, event: Passed | StoreUsed, raced: set[str]) -> bool:
    if isinstance(event, StoreUsed):  # Its statements say less than this does.
        return any(
            one.writes and one.path[: len(event.path)] == event.path
            for _, one in facts.each(StoreUsed)
        )
    is_disturbed = facts.history.has_other_thread or not facts.alone(facts.calls[event.call])
    is_delayed = any(one.how == "delay" for _, one in facts.each(Disturbed))
    return event.gate.resource in raced and not event.gate.of_store and (is_disturbed or is_delayed)


def _state(event: Event) -> CallState:
    match event:
        case Moved() if isinstance(event.move, Start):
            return "started"
        case Disturbed():
            return _STATES.get(DISTURBANCES[event.how].then, "")
        case Waiting():
            return "blocked"
    return "ended" if isinstance(event, CallEnded) else ""


def _line(facts: Facts, event: Event) -> Line | None:
    if isinstance(event, Moved):
        return _move_line(facts, event.move)
    if isinstance(event, Paused):
        return Line("", "a second passes, and with it midnight", "fault")
    if isinstance(event, Stuck):
        return Line("", f"STUCK: {event.cause}", "fault")
    if not isinstance(
        event,
        Disturbed
        | Waiting
        | Answered
        | CallEnded
        | ActedBeforeAsking
        | Passed
        | WentOn
        | StoreUsed
        | Outlasted,
    ):
        return None
    worker, call = facts.calls[event.call].started.worker, f"call {event.call}"
    match event:
        case Disturbed():
            words = DISTURBANCES[event.how].words.format(event.gate.label)
            return Line(worker, f"{call} {words}", "fault")
        case ActedBeforeAsking():
            return Line(worker, f"in {call}, {event.tool} {event.how}, then asks", "effect")
        case Passed():
            return Line(worker, f"{call} sends `{event.gate.operation}`")
        case StoreUsed():
            where = f"in {call}, {tool_in(event.branch) or event.branch or 'the handler'}"
            if not event.writes:
                return Line(worker, f"{where} reads {event.name} from the Store")
            did = "deletes" if event.value is None else f"puts {_short(event.value)} in"
            return Line(worker, f"{where} {did} {event.name}", "effect")
        case Outlasted():
            return Line(worker, f"a timeout runs out, and {call} goes on waiting", "effect")
        case WentOn():
            return Line(worker, f"{call} has replied; its work goes on in the background")
        case Waiting():
            return Line(worker, f"{call} waits")
        case Answered():
            given = [answer for c in facts.calls.values() for answer in c.started.answers]
            if (event.question, event.value) in given:
                return None
            question, value = _short(event.question.payload), _short(event.value)
            return Line(worker, f"in {call}, {question} receives {value}", "effect")
        case CallEnded():
            return None if event.error == "SIGKILL" else Line(worker, f"{call} {_ending(event)}")


def _ending(ended: CallEnded) -> str:
    if ended.status == "refused":
        return f"is refused ({ended.error})"
    if ended.status != "ok":
        return f"raises {ended.error}"
    if ended.pending:
        return "returns, asking " + " and ".join(_short(q.payload) for q in ended.pending)
    value = ended.value
    messages = value.get("messages") if isinstance(value, dict) else None
    if messages and isinstance(messages, list) and isinstance(messages[-1], dict):
        return f"returns OK, ending in {_short(messages[-1].get('content'))}"
    return "returns OK" if value in (None, UNSEEN) else f"returns OK: {_short(value)}"


def _move_line(facts: Facts, move: Move) -> Line | None:
    match move:
        case Thaw():
            return Line(facts.calls[move.call].started.worker, f"call {move.call} THAWS", "fault")
        case Expire():
            return Line("", "an hour passes", "fault")
        case Skew():
            side = "behind" if move.seconds < 0 else "ahead"
            state = f"{abs(move.seconds)} s {side}" if move.seconds else "right again"
            return Line(move.worker, f"its clock is {state}", "fault")
        case Heal():
            return Line(move.worker, "it reaches the database again", "fault")
    assert isinstance(move, Start)
    return Line(move.worker, f"call {move.call}: {_request(facts, move)}")


def _request(facts: Facts, move: Start) -> str:
    match move:
        case Invoke():
            return f"invoke({_short(facts.calls[move.call].started.input)})"
        case Resume():
            return _resume(move.replies) + ("" if move.by_id else ", without an id")
        case Continue():
            return "continue with invoke(None)"
        case Resend():
            what = "input" if facts.calls[move.call].started.kind == "invoke" else "resume"
            return f"the {what} of call {move.of}, sent again"
        case OtherThread():
            started = facts.calls[move.call].started
            replies = tuple(Reply(q.task.path, q.payload, answer) for q, answer in started.answers)
            sent = _resume(replies) if replies else f"invoke({_short(started.input)})"
            return f"on ANOTHER THREAD, {sent}"
        case Rewind():
            action = _resume(move.replies) if move.replies else "run again"
            return f"{action}, from the checkpoint {move.checkpoint}"
        case Update():
            return "update_state" + (
                f" at the checkpoint {move.checkpoint}" if move.checkpoint else ""
            )
        case Delete():
            return "delete_thread"


def _resume(replies: tuple[Reply, ...]) -> str:
    return "resume " + " and ".join(
        f"{_short(r.question)} with {_short(r.answer)}" for r in replies
    )


def _short(value: object) -> str:
    return shown(value, _VALUE_LENGTH_MAX)


def ledger_lines(history: History) -> tuple[str, ...]:
    return tuple(f"{describe_effect(e.effect)} by {e.call}" for e in ledger(Facts(history)))
