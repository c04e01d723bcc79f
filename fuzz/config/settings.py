"""`[tool.thawline]` in pyproject.toml: the options of `thawline fuzz`, by their flags' names."""

import json
import tomllib
from pathlib import Path
from typing import Any

from thawline.fuzz.config.target import Target
from thawline.fuzz.errors import UsageError
from thawline.fuzz.withholding import WITHHELD

SETTINGS_FILE = Path("pyproject.toml")


_JSON_FLAGS = ("input", "answer", "config")


def read_settings() -> dict[str, Any]:
    try:
        document = tomllib.loads(SETTINGS_FILE.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(f"cannot read {SETTINGS_FILE}: {error}") from None
    tools = document.get("tool")
    settings = tools.get("thawline", {}) if isinstance(tools, dict) else {}
    if not isinstance(settings, dict):
        raise UsageError(f"tool.thawline in {SETTINGS_FILE} must be a table")
    return settings


def items_of(flag: str, value: Any) -> list[Any]:
    if flag == "env" and isinstance(value, dict):
        return [f"{name}={text}" for name, text in value.items()]
    return value if isinstance(value, list) else [value]


def as_typed(flag: str, value: Any) -> str:
    if flag not in _JSON_FLAGS:
        if isinstance(value, str):
            return value
        if isinstance(value, list) and flag in ("faults", "durability"):
            return ",".join(map(str, value))
        if isinstance(value, list | dict) and flag != "context":
            raise UsageError(f"`{flag}` in {SETTINGS_FILE} takes a single value")
    try:
        return json.dumps(value)
    except TypeError:
        raise UsageError(
            f"`{flag}` in {SETTINGS_FILE} holds a date; write it as a string"
        ) from None


def writable_from_settings() -> tuple[str, ...]:
    """No case holds these: only whoever replays it may open up their disk."""
    return tuple(map(str, items_of("writable", read_settings().get("writable", []))))


def secrets_from_settings(target: Target) -> dict[str, Any]:
    """The options that a case holds only in part, as `with_options` takes them."""
    settings = read_settings()
    given: dict[str, Any] = {
        flag: as_typed(flag, settings[flag]) for flag in ("context", "config") if flag in settings
    }
    for flag, name in (("input", "inputs"), ("answer", "answers")):
        if flag in settings and WITHHELD in repr(getattr(target, name)):
            given[name] = tuple(as_typed(flag, item) for item in items_of(flag, settings[flag]))
    return given | {"env": tuple(map(str, items_of("env", settings.get("env", []))))}
