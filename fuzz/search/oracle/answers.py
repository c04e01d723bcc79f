"""The answers that callers may give to a question of the user's graph."""

import re
from collections.abc import Callable

from pydantic.alias_generators import to_camel

from thawline.models.values import Json


def answers_for(payload: Json, given: tuple[Json, ...]) -> tuple[Json, ...]:
    """What the user gave, and what the question says that it takes, unless the user chose."""
    if reviews := _reviews(payload):
        fitting = tuple(
            answer
            for answer in given
            if isinstance(answer, dict) and len(answer.get("decisions", ())) == len(reviews)
        )
        return fitting or _decisions(reviews, _spelling_of(payload)("edited_action"))
    if inbox := _inbox_replies(payload):
        fitting = tuple(filter(_is_inbox_reply, given))
        return fitting or (*given, *inbox)
    options = _listed_options(payload)
    if any(answer in options or isinstance(answer, dict | list) for answer in given):
        return given
    return (*given, *options)


def _spelling_of(payload: Json) -> Callable[[str], str]:
    """LangChain.js has the same keys in camel case."""
    return to_camel if isinstance(payload, dict) and "actionRequests" in payload else str


def _reviews(payload: Json) -> list[tuple[Json, list[str]]]:
    """`HumanInTheLoopMiddleware`'s actions, each with the decisions that it allows."""
    key = _spelling_of(payload)
    try:
        configs = payload[key("review_configs")]
        allowed = {one[key("action_name")]: one[key("allowed_decisions")] for one in configs}
        return [
            (action, [one for one in allowed[action["name"]] if one != "edit" or _can_edit(action)])
            for action in payload[key("action_requests")]
        ]
    except (KeyError, TypeError):
        return []


def _decisions(reviews: list[tuple[Json, list[str]]], edit_key: str) -> tuple[Json, ...]:
    """Each kind of decision for all the actions, then approval of the first one only."""
    kinds = [[kind] * len(reviews) for kind in ("approve", "reject", "edit", "respond")]
    kinds.append(["approve"] + ["reject"] * (len(reviews) - 1))
    answers: list[Json] = []
    for wanted in kinds:
        decisions = [
            _decision(kind if kind in allowed else allowed[0], action, edit_key)
            for kind, (action, allowed) in zip(wanted, reviews, strict=True)
            if allowed
        ]
        if {"decisions": decisions} not in answers:
            answers.append({"decisions": decisions})
    return tuple(answers)


def _decision(kind: str, action: Json, edit_key: str) -> Json:
    if kind == "respond":
        return {"type": kind, "message": "Answered by hand."}
    if kind != "edit":
        return {"type": kind}
    return {"type": kind, edit_key: {"name": action["name"], "args": _edited(action)}}


def _can_edit(action: Json) -> bool:
    """A question comes with its ids and times blanked out, so they could not be sent back."""
    return not re.search("<(id|time|thread)>", str(action.get("args")))


def _edited(action: Json) -> Json:
    """A real change, so that the ledger shows which one ran. A date or an address would break."""
    arguments = dict(action.get("args") or {})
    for name, value in arguments.items():
        if type(value) is int or (
            type(value) is str and re.fullmatch(r"[^\W\d]+( [^\W\d]+)*", value)
        ):
            return arguments | {name: f"{value}-edited" if isinstance(value, str) else value + 1}
    return arguments


def _inbox_replies(payload: Json) -> tuple[Json, ...]:
    """For a `HumanInterrupt` or a list of them, as the Agent Inbox takes."""
    requests = payload if isinstance(payload, list) else [payload]
    if not all(isinstance(one, dict) and isinstance(one.get("config"), dict) for one in requests):
        return ()
    each = list(map(_inbox_choices, requests))
    if not all(each):
        return ()
    answers = [
        [choices[min(n, len(choices) - 1)] for choices in each]
        for n in range(max(map(len, each), default=0))
    ]
    return tuple(answer if isinstance(payload, list) else answer[0] for answer in answers)


def _is_inbox_reply(answer: Json) -> bool:
    return isinstance(answer, list) or (
        isinstance(answer, dict) and answer.get("type") in ("accept", "ignore", "response", "edit")
    )


def _inbox_choices(request: Json) -> list[Json]:
    action = request.get("action_request")
    action = action if isinstance(action, dict) else {}
    replies = {
        "accept": {"type": "accept", "args": None},
        "ignore": {"type": "ignore", "args": None},
        "respond": {"type": "response", "args": "Answered by hand."},
        "edit": {"type": "edit", "args": {"action": action.get("action"), "args": _edited(action)}},
    }
    kinds = [kind for kind in replies if kind != "edit" or _can_edit(action)]
    return [replies[kind] for kind in kinds if request["config"].get(f"allow_{kind}")]


def _listed_options(payload: Json) -> tuple[Json, ...]:
    listed = payload.get("options", payload.get("choices")) if isinstance(payload, dict) else None
    is_plain = isinstance(listed, list) and all(isinstance(one, str | int) for one in listed)
    return tuple(listed or ()) if is_plain else ()
