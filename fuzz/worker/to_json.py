"""Turns an app's values into plain JSON that is the same in every correct run."""

import dataclasses
import datetime
import enum
import json
import re
import sys
import uuid
from collections.abc import Mapping
from decimal import Decimal
from pathlib import PosixPath
from typing import Any

from langchain_core.messages import BaseMessage
from langgraph.types import Interrupt
from pydantic import BaseModel

from thawline.fuzz.protocol.graph import Shown
from thawline.fuzz.worker.opaque import pack
from thawline.models.values import Json, canonical, digest, mask

_ADDRESS = re.compile(r" at 0x[0-9a-f]+")
_DEPTH_MAX = 40
_KEPT_AS_GIVEN = (
    *(type(None), bytes, Decimal, PosixPath, uuid.UUID),
    *(datetime.datetime, datetime.date, datetime.time, datetime.timedelta),
)

_thread_id = _other_thread_id = "<none>"


def hide_thread_ids(own: str, other: str) -> None:
    """Each run has new ones, and an app may keep them in its state."""
    global _thread_id, _other_thread_id
    _thread_id, _other_thread_id = own, other or own


def fingerprint(value: Any) -> int:
    return digest(canonical(plain(value)))


def plain(value: Any, depth: int = 0) -> Json:
    if depth > _DEPTH_MAX:
        return "<deep>"
    if BaseMessage in type(value).__mro__:  # A state is mostly these, and `isinstance` is slow.
        return _plain_message(value, depth + 2)
    if isinstance(value, enum.Enum):
        return plain(value.value, depth)
    if isinstance(value, str):
        return mask(value.replace(_thread_id, "<thread>").replace(_other_thread_id, "<other>"))
    if isinstance(value, dict):
        return _plain_mapping(value, depth + 1)
    if isinstance(value, (list, tuple)):
        return [plain(item, depth + 1) for item in value]
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, float):
        return float(value) if abs(value) < float("inf") else repr(value)
    if isinstance(value, Mapping):  # Slow to ask, so not together with `dict`.
        return _plain_mapping(value, depth + 1)
    if isinstance(value, set | frozenset):
        return sorted((plain(item, depth + 1) for item in value), key=canonical)
    return plain(_opened(value), depth + 1)


def _plain_mapping(mapping: Mapping[Any, Any], depth: int) -> Json:
    result: dict[str, Json] = {}
    for key, item in mapping.items():
        name = plain(str(key))
        while name in result:  # Two keys that were ids.
            name += "'"
        result[name] = plain(item, depth)
    return result


def _plain_message(message: BaseMessage, depth: int) -> Json:
    fields = vars(message)  # To miss an attribute is slow in pydantic.
    result = {"role": message.type, "content": plain(message.content, depth)}
    if calls := fields.get("tool_calls"):
        result["tool_calls"] = [
            {key: plain(call[key], depth + 2) for key in ("name", "args")} for call in calls
        ]
    return result


def _opened(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return dict(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, datetime.datetime):
        return "<time>"
    if isinstance(value, uuid.UUID):
        return str(value)
    return _ADDRESS.sub("", repr(value))


def as_given(value: Any, depth: int = 0) -> Any:
    """Shaped like `plain(value)`, but with the ids and times that the state has too."""
    if depth > _DEPTH_MAX:
        return "<deep>"
    if isinstance(value, enum.Enum):
        return as_given(value.value, depth)
    if isinstance(value, BaseMessage):
        return _plain_message(value, depth) | {"content": as_given(value.content, depth + 1)}
    if isinstance(value, set | frozenset):
        return sorted((as_given(item, depth + 1) for item in value), key=repr)
    if type(value) in _KEPT_AS_GIVEN:
        return value
    if isinstance(value, str):
        return "".join(value)
    if isinstance(value, Mapping):
        return {str(key): as_given(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_given(item, depth + 1) for item in value]
    if isinstance(value, int) and value.bit_length() > 63:  # Too long for `pack`.
        return Decimal(value)
    return plain(value) if isinstance(value, int | float) else as_given(_opened(value), depth + 1)


def packed_as_given(arguments: Any) -> str:
    return _packed(as_given(arguments), plain(arguments))


def show(question: Interrupt) -> Shown:
    payload = plain(question.value)
    return Shown(question.id, payload, _packed(question, Interrupt(payload, question.id)))


def _packed(value: Any, otherwise: Any) -> str:
    try:
        return pack(value)
    except Exception:  # The app's saver may have a serializer that stores more than LangGraph's.
        return pack(otherwise)


def nearest_json(value: Any) -> Json:
    """With nothing blanked. What JSON lacks becomes text, and an infinity the largest number."""
    limits = {"Infinity": sys.float_info.max, "-Infinity": -sys.float_info.max}
    return json.loads(json.dumps(value, default=str), parse_constant=limits.get)
