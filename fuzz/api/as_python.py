"""`show --python`: a case as a test that makes the same moves."""

import dataclasses
from typing import Any

from thawline.fuzz.api.schedule import Schedule
from thawline.fuzz.cases.case import GraphCase
from thawline.fuzz.config.target import Target, default_durabilities
from thawline.models.moves import (
    Continue,
    Delete,
    Disturb,
    Expire,
    Heal,
    Invoke,
    Move,
    OtherThread,
    Resend,
    Resume,
    Rewind,
    Skew,
    Thaw,
    Update,
)


def as_python(case: GraphCase) -> str:
    # Moves name a call by the number that the case gave it; a schedule counts its calls.
    starts = [m.call for m in case.moves if hasattr(m, "call") and not isinstance(m, Thaw)]
    numbers = {call: number for number, call in enumerate(starts, start=1)}
    lines = [
        "import thawline",
        "",
        "",
        "def test_schedule():",
        "    schedule = (",
        "        thawline.Schedule()",
        *(f"        .{_step(move, numbers)}" for move in case.moves),
        "    )",
        "    thawline.check(",
        f"        {case.target.app!r},",
        *(f"        {name}={value!r}," for name, value in _arguments(case).items()),
        "        schedule=schedule,",
        "    ).assert_passed()",
        "",
        "",
        'if __name__ == "__main__":',
        "    test_schedule()",
    ]
    return "\n".join(lines)


def _arguments(case: GraphCase) -> dict[str, Any]:
    target, plain = case.target, Target(case.target.app)
    arguments = {
        field.name: list(value) if isinstance(value, tuple) else value
        for field in dataclasses.fields(target)
        if (value := getattr(target, field.name)) != getattr(plain, field.name)
    }
    if "context_from" in arguments:
        arguments["context"] = arguments.pop("context_from")
    if "effect_keys" in arguments:
        arguments["effect_keys"] = dict(text.partition("=")[::2] for text in target.effect_keys)
    settings = (
        ("contract", case.contract, "exactly-once"),
        ("durability", case.durability, default_durabilities(target.app)[0]),
        ("pgbouncer", case.needs.pgbouncer, False),
        ("use_async", case.use_async, False),
        ("program", case.program, None),
        ("conversation", case.conversation, None),
        ("pause_before", case.pause_before, 0),
        ("variation", case.variation, 0),
    )
    return arguments | {name: value for name, value, default in settings if value != default}


def _step(move: Move, numbers: dict[int, int]) -> str:
    match move:
        case Invoke():
            return f"invoke({move.worker!r}" + f", input={move.input}" * bool(move.input) + ")"
        case Resume(replies=(reply,)):
            bare = "" if move.by_id else ", by_id=False"
            return f"resume({move.worker!r}, {reply.answer!r}, to={reply.task!r}{bare})"
        case Resume():
            return f"resume_all({move.worker!r}, {_answers(move)!r})"
        case Continue():
            return f"proceed({move.worker!r})"
        case Resend():
            return f"resend({move.worker!r}, {numbers.get(move.of)})"
        case Rewind():
            answers = f", {_answers(move)!r}" if move.replies else ""
            return f"rewind({move.worker!r}, {move.checkpoint!r}{answers})"
        case Update():
            return f"update({move.worker!r}, {move.checkpoint!r})"
        case Delete() | Heal():
            return f"{move.do}({move.worker!r})"
        case OtherThread():
            return f"other_thread({move.worker!r})"
        case Disturb():
            how, _, when = move.do.partition("-")
            if how == "fail" and when:
                return f"fail({move.at!r}, saver={when!r})"
            if hasattr(Schedule, move.do):
                return f"{move.do}({move.at!r})"
            return f"disturb({move.do!r}, {move.at!r})"
        case Thaw():
            return f"thaw({numbers.get(move.call)})"
        case Expire():
            return "expire()"
        case Skew():
            return f"skew({move.worker!r}, {move.seconds})"


def _answers(move: Resume | Rewind) -> dict[str, Any]:
    return {reply.task: reply.answer for reply in move.replies}
