"""Hashes by which values are compared between calls and processes, without being stored."""

import dataclasses
import hashlib
import json
import logging
import re
from collections.abc import Mapping
from enum import Enum
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any
from uuid import UUID, uuid4

from langchain_core.messages import BaseMessage
from pydantic import BaseModel

_ADDRESS = re.compile(r" at 0x[0-9a-f]+")

# A client or a pool can lead to most of a process's objects.
_OBJECTS_MAX = 500


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def fingerprint(value: Any) -> str:
    """Equal for equal content. A value that is too large to look through equals nothing."""
    try:
        return digest(json.dumps(_Contents().of(value)))
    except RecursionError:
        return uuid4().hex


def is_tool_call(value: Any) -> bool:
    return isinstance(value, dict) and value.get("type") == "tool_call"


class _Contents:
    def __init__(self) -> None:
        self._opened: dict[int, object] = {}

    def of(self, value: Any) -> Any:
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, Enum):
            return self.of(value.value)
        if isinstance(value, UUID):
            return str(value)
        # The ids of messages and tool calls are drawn anew on each branch.
        if isinstance(value, BaseMessage):
            return self.of([value.type, value.content, getattr(value, "tool_calls", None)])
        if is_tool_call(value):
            return self.of([value.get("name"), value.get("args")])
        if isinstance(value, Mapping):
            return {"items": sorted(map(self.of, list(value.items())), key=json.dumps)}
        if isinstance(value, list | tuple):
            return [self.of(item) for item in value]
        if isinstance(value, set | frozenset):
            return sorted(map(self.of, list(value)), key=json.dumps)
        if isinstance(value, BaseModel):
            return self.of({**dict(value), **(value.__pydantic_private__ or {})})
        if isinstance(value, type | ModuleType | logging.Logger):
            return repr(type(value)), getattr(value, "__name__", None)
        if dataclasses.is_dataclass(value):
            fields = dataclasses.fields(value)
            return self.of({field.name: getattr(value, field.name, None) for field in fields})
        return self._of_object(value)

    def _of_object(self, value: Any) -> Any:
        # A repr will not do where there are attributes: that of a secret hides its content.
        attributes = _attributes(value)
        if attributes is None:
            return _ADDRESS.sub("", repr(value))
        if id(value) in self._opened:
            return "again"
        if len(self._opened) >= _OBJECTS_MAX:
            raise RecursionError
        self._opened[id(value)] = value
        return type(value).__qualname__, self.of(attributes)


def _attributes(value: Any) -> Any:
    if isinstance(value, MethodType):
        return value.__name__, value.__self__
    if isinstance(value, FunctionType):
        cells = [cell for cell in value.__closure__ or () if cell != CellType()]
        return value.__qualname__, value.__defaults__, [cell.cell_contents for cell in cells]
    return object.__getstate__(value)
