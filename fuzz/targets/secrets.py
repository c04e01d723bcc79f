"""Keeps the secrets in `--context`, `--config` and `--env` out of cases and reports."""

import dataclasses
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

from thawline.fuzz.targets.target import Target

Value = TypeVar("Value")
Secrets = Mapping[str, str]
"""What stands in for each secret."""

WITHHELD = "<withheld "

_SECRET_NAME = re.compile(
    r"key|token|secret|pass|auth|credential|cookie|dsn|\bpin\b", re.IGNORECASE
)
# A plain word, such as a role or a region, often steers the graph, and a replay needs it.
_PLAIN_WORD = re.compile(r"[A-Za-z][a-z]{0,11}|.{0,3}|\{dsn\}")
_CUT_LENGTH_MIN = 4


def find_secrets(target: Target, context: Any, environment: Mapping[str, str]) -> Secrets:
    inherited = {k: v for k, v in environment.items() if _SECRET_NAME.search(k) and len(v) >= 12}
    sources = {"context": context, "config": target.config, "env": inherited | target.env}
    public = json.dumps([target.inputs, target.answers], ensure_ascii=False)
    found: dict[str, str] = {}
    for place, text in _strings(sources, ""):
        if _SECRET_NAME.search(place):
            is_secret = len(text) >= _CUT_LENGTH_MIN and text != "{dsn}"
        else:
            is_secret = not _PLAIN_WORD.fullmatch(text) and text not in public
        if is_secret and not text.startswith(WITHHELD):
            found.setdefault(text, f"{WITHHELD}{place}>")
    return dict(sorted(found.items(), key=lambda item: -len(item[0])))


def _strings(value: Any, place: str, depth: int = 6) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield place, value
    elif depth:
        if isinstance(value, list | tuple):
            value = dict(enumerate(value))
        parts = value if isinstance(value, Mapping) else getattr(value, "__dict__", {})
        for name, part in parts.items():
            yield from _strings(part, f"{place}.{name}".lstrip("."), depth - 1)


def withhold(value: Value, secrets: Secrets) -> Value:
    """A copy of a string, a container or a dataclass, with each secret replaced."""
    result: Any = value
    if isinstance(value, str):
        for secret, stand_in in secrets.items():
            result = _replaced(result, secret, stand_in)
    elif isinstance(value, list | tuple):
        result = type(value)(withhold(item, secrets) for item in value)
    elif isinstance(value, dict):
        result = {key: withhold(item, secrets) for key, item in value.items()}
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        names = [field.name for field in dataclasses.fields(value)]
        changes = {name: withhold(getattr(value, name), secrets) for name in names}
        result = dataclasses.replace(value, **changes)
    return result  # type: ignore[no-any-return]


def _replaced(text: str, secret: str, stand_in: str) -> str:
    for spelling in (secret, json.dumps(secret, ensure_ascii=False)[1:-1]):
        text = text.replace(spelling, stand_in)
        # A long value is cut short in a story, perhaps in the middle of the secret.
        for length in range(len(spelling) - 1, _CUT_LENGTH_MIN - 1, -1) if "…" in text else ():
            text = text.replace(spelling[:length] + "…", stand_in + "…")
    return text
