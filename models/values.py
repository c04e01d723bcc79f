"""Plain values, and patterns that leave part of a value open."""

import hashlib
import json
import re
from typing import Any, TypeAlias

Json: TypeAlias = Any
"""None, a bool, number or string, or a list or string-keyed dict of these."""

ANY = "<any>"
"""In a pattern, stands for a part that differs between correct runs, such as a model's reply."""


def matches(pattern: Json, value: Json) -> bool:
    """Whether `value` equals `pattern` wherever the pattern is not `ANY`."""
    if isinstance(pattern, str):
        return pattern == ANY or bool(pattern == value)
    # Most match outright. Equality alone would take True for 1.
    if pattern == value and repr(pattern) == repr(value):
        return True
    if isinstance(pattern, dict):
        return (
            isinstance(value, dict)
            and pattern.keys() == value.keys()
            and all(matches(part, value[key]) for key, part in pattern.items())
        )
    if isinstance(pattern, list):
        return (
            isinstance(value, list)
            and len(pattern) == len(value)
            and all(map(matches, pattern, value))
        )
    return isinstance(pattern, bool) == isinstance(value, bool) and bool(pattern == value)


def canonical(value: Json) -> str:
    """One spelling for equal values, to hash, sort and show them by."""
    return json.dumps(value, sort_keys=True, ensure_ascii=False)


_ID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|\b[0-9a-f]{32}\b")
_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:?\d\d)?")


def mask(value: Json) -> Json:
    """Blank out ids and timestamps, which differ between two runs of a correct node."""
    if isinstance(value, str):
        return _TIME.sub("<time>", _ID.sub("<id>", value)) if len(value) > 18 else value
    if isinstance(value, list):
        return [mask(item) for item in value]
    if isinstance(value, dict):
        return {mask(key): mask(item) for key, item in value.items()}
    return value


_NUMBER = re.compile(r"[0-9a-f]*\d[0-9a-f.]*")


def shape(value: Json) -> str:
    """Equal for values that differ only in their numbers, which may have been drawn at random."""
    return _NUMBER.sub("0", canonical(value))


def digest(value: object) -> int:
    """Unlike `hash`, the same in every process."""
    text = repr(value).encode(errors="backslashreplace")
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest())
