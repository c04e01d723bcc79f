"""Plain values, and patterns that leave part of a value open."""

import json
from typing import Any, TypeAlias

Json: TypeAlias = Any
"""None, a bool, number or string, or a list or string-keyed dict of these."""

ANY = "<any>"
"""In a pattern, stands for a part that differs between correct runs, such as a model's reply."""


def matches(pattern: Json, value: Json) -> bool:
    """Whether `value` equals `pattern` wherever the pattern is not `ANY`."""
    if pattern == ANY:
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
