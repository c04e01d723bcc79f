"""The answers that callers may give to a question of the user's graph."""

from thawline.models.values import Json


def answers_for(payload: Json, given: tuple[Json, ...]) -> tuple[Json, ...]:
    """What the user gave, and what the question says that it takes, unless the user chose."""
    if reviews := _reviews(payload):
        fitting = tuple(
            answer
            for answer in given
            if isinstance(answer, dict) and len(answer.get("decisions", ())) == len(reviews)
        )
        return fitting or _decisions(reviews)
    options = _listed_options(payload)
    if any(answer in options or isinstance(answer, dict | list) for answer in given):
        return given
    return (*given, *options) or _inbox_replies(payload)


def _reviews(payload: Json) -> list[tuple[Json, list[str]]]:
    """`HumanInTheLoopMiddleware`'s actions, each with the decisions that it allows."""
    try:
        allowed = {c["action_name"]: c["allowed_decisions"] for c in payload["review_configs"]}
        return [(action, list(allowed[action["name"]])) for action in payload["action_requests"]]
    except (KeyError, TypeError):
        return []


def _decisions(reviews: list[tuple[Json, list[str]]]) -> tuple[Json, ...]:
    """Each kind of decision for all the actions, then approval of the first one only."""
    kinds = [[kind] * len(reviews) for kind in ("approve", "reject", "edit", "respond")]
    kinds.append(["approve"] + ["reject"] * (len(reviews) - 1))
    answers: list[Json] = []
    for wanted in kinds:
        decisions = [
            _decision(kind if kind in allowed else allowed[0], action)
            for kind, (action, allowed) in zip(wanted, reviews, strict=True)
            if allowed
        ]
        if {"decisions": decisions} not in answers:
            answers.append({"decisions": decisions})
    return tuple(answers)


def _decision(kind: str, action: Json) -> Json:
    if kind == "respond":
        return {"type": kind, "message": "Answered by hand."}
    if kind != "edit":
        return {"type": kind}
    arguments = dict(action.get("args") or {})
    for name, value in arguments.items():
        if type(value) in (str, int):  # A real change, so that the ledger shows which one ran.
            arguments[name] = value + ("-edited" if isinstance(value, str) else 1)
            break
    return {"type": kind, "edited_action": {"name": action["name"], "args": arguments}}


def _inbox_replies(payload: Json) -> tuple[Json, ...]:
    """For a list of one `HumanInterrupt`, as the Agent Inbox takes."""
    request = payload[0] if isinstance(payload, list) and len(payload) == 1 else None
    allows = request.get("config") if isinstance(request, dict) else None
    if not isinstance(allows, dict):
        return ()
    kinds = [kind for kind in ("accept", "ignore") if allows.get(f"allow_{kind}")]
    return tuple([{"type": kind, "args": None}] for kind in kinds)


def _listed_options(payload: Json) -> tuple[Json, ...]:
    listed = payload.get("options", payload.get("choices")) if isinstance(payload, dict) else None
    is_plain = isinstance(listed, list) and all(isinstance(one, str | int) for one in listed)
    return tuple(listed or ()) if is_plain else ()
