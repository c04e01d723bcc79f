"""Makes the value that a token names, and knows it again when a saver returns it."""

import hashlib
import math
import random
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langgraph.checkpoint.serde import types
from langgraph.types import Interrupt, Send

from thawline.models.values import Json

_SHOWN_MAX = 48


def make(token: str) -> Any:
    kind, _, stamp = token.partition("#")
    n = int(stamp or 0)
    match kind:
        case "list":
            return [f"item {n}", n]
        case "text":
            return f"text {n}"
        case "int":
            return 2**53 + n if n % 4 == 0 else 1000 + n
        case "float":
            return n + 0.1 + 0.2
        case "dict":
            return {"id": n, "rows": [{"a.b": None, "$ok": True}], "note": ""}
        case "bytes":
            return b"\x00\xff\\x00" + stamp.encode()
        case "unicode":
            return f' Zoë\'s "日本語" 🦜 \\u0041 %s {n}\n'
        case "messages":
            call = {"name": "search", "args": {"q": n}, "id": f"call-{n}"}
            return [HumanMessage("hi", id=f"h{n}"), AIMessage("", id=f"a{n}", tool_calls=[call])]
        case "objects":
            moment = datetime(2026, 1, 1, microsecond=n, tzinfo=UTC)
            parts = [moment, date(2026, 1, 2), timedelta(n), Decimal("0.10"), UUID(int=n), {n}]
            return {"parts": parts}
        case "awkward":  # What JSON, and above all jsonb, cannot hold.
            return {"text": f"nul\x00{n}", "by number": {n: 1.0}, "limit": float("inf")}
        case "long-text":
            return random.Random(n).randbytes(36_000).hex()
        case "big" | "huge":
            size = 70_000 if kind == "big" else 1_200_000
            return [random.Random(n).randbytes(size), "ab" * 5000]
        case "send":
            return Send("tools", {"call": n})
        case "interrupt":
            return [Interrupt(value={"question": n}, id=f"{n:032x}")]
        case "snapshot":
            return getattr(types, "_DeltaSnapshot", list)([n])
    constants = {"none": None, "true": True, "false": False, "zero": 0, "blank": ""}
    return (constants | {"empty-list": [], "empty-dict": {}})[kind]


def fingerprint(value: Any) -> str:
    """Equal for equal values of equal types. It begins readably, for a value that nobody put."""
    text = _spelt(value)
    if len(text) <= _SHOWN_MAX:
        return text
    return f"{text[:_SHOWN_MAX]}… ({hashlib.sha1(text.encode(errors='replace')).hexdigest()[:8]})"


def exact_json(value: Any) -> Json:
    """What JSON lacks becomes text that names its type, so that it equals nothing that was put."""
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {key: exact_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(exact_json, value))
    if (
        value is None
        or isinstance(value, str | int)
        or (isinstance(value, float) and math.isfinite(value))
    ):
        return value
    return f"<{type(value).__name__} {value!r}>"


def _spelt(value: Any) -> str:
    if type(value) in (list, tuple):  # LangGraph's serializer makes a list of a tuple.
        return f"[{', '.join(map(_spelt, value))}]"
    if type(value) is dict:
        return f"{{{', '.join(sorted(f'{key!r}: {_spelt(v)}' for key, v in value.items()))}}}"
    if type(value) is bytes and len(value) > _SHOWN_MAX:
        return f"{len(value)} bytes {hashlib.sha1(value).hexdigest()}"
    if isinstance(value, BaseMessage):
        return f"{type(value).__name__}({_spelt(value.model_dump())})"
    return value.isoformat() if isinstance(value, datetime) else repr(value)


def scribble_on(value: Any) -> None:
    """Nodes and reducers change values in place, so a saver must not keep the caller's objects."""
    if type(value) is list:
        value.append("changed by the caller afterwards")
    elif type(value) is dict:
        value["changed by the caller"] = "afterwards"
