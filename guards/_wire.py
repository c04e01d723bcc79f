"""Whether a value is another one, perhaps after a trip through JSON."""

import base64
import dataclasses
import json
import math
from collections.abc import Mapping
from decimal import Decimal
from enum import Enum
from typing import Any

from pydantic import BaseModel, PydanticUserError, TypeAdapter
from pydantic_core import to_jsonable_python

# A browser holds each number as a float.
_EXACT_INTEGER_MAX = 2**53


def same_value(left: Any, right: Any) -> bool:
    return _is_echo(left, right) or _is_echo(right, left)


def _is_echo(original: Any, echo: Any) -> bool:
    """Encoders differ in how they spell what JSON lacks, so an echo is read as its original."""
    try:
        if original == echo:
            return True
    except ValueError:  # Arrays have no truth value.
        pass
    if isinstance(original, Enum):
        return _is_echo(original.value, echo) or echo in (original.name, str(original))
    if isinstance(original, BaseModel):
        dumps = dict(original), _as_json(original), _as_json(original, by_alias=False)
        return any(_is_echo(dump, echo) for dump in dumps)
    if dataclasses.is_dataclass(original) and isinstance(echo, Mapping):
        fields = dataclasses.fields(original)
        return _is_echo({field.name: getattr(original, field.name) for field in fields}, echo)
    if isinstance(original, Mapping) and isinstance(echo, Mapping):
        return len(original) == len(echo) and all(
            any(_is_echo(item, echo[name]) for name in _spellings(key) if name in echo)
            for key, item in original.items()
        )
    if isinstance(original, list | tuple) and isinstance(echo, list | tuple):
        return len(original) == len(echo) and all(map(_is_echo, original, echo))
    if isinstance(original, set | frozenset) and isinstance(echo, list):
        found = (any(_is_echo(item, other) for other in echo) for item in original)
        return len(original) == len(echo) and all(found)
    return _is_echo_of_scalar(original, echo)


def _is_echo_of_scalar(original: Any, echo: Any) -> bool:
    if isinstance(original, float) and not math.isfinite(original):
        return echo is None or repr(echo) == repr(original)
    if isinstance(original, Decimal | int) and isinstance(echo, float | int):
        is_rounded = isinstance(original, Decimal) or abs(original) > _EXACT_INTEGER_MAX
        return is_rounded and float(original) == float(echo)
    if original is None or isinstance(original, str | int | float):
        return False
    if isinstance(original, bytes) and isinstance(echo, str):
        encodings = base64.b64encode(original), base64.urlsafe_b64encode(original)
        if echo.encode() in encodings:
            return True
    if _as_json(original) == _as_json(echo) or str(original) == _as_json(echo):
        return True
    try:
        return bool(TypeAdapter(type(original)).validate_python(echo) == original)
    except (ValueError, PydanticUserError):
        return False


def _spellings(key: Any) -> list[Any]:
    if isinstance(key, str):
        return [key]
    plain = _as_json(key)
    return [key, str(key), plain if isinstance(plain, str) else json.dumps(plain)]


def _as_json(value: Any, by_alias: bool = True) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    return to_jsonable_python(
        value, by_alias=by_alias, bytes_mode="hex", inf_nan_mode="null", fallback=repr
    )
