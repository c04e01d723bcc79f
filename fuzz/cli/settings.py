"""`[tool.thawline]` in pyproject.toml: the options of `thawline fuzz`, by their flags' names."""

import json
import tomllib
from pathlib import Path
from typing import Any

import click

from thawline.fuzz.errors import UsageError
from thawline.fuzz.targets.target import Target, check_name, is_users
from thawline.fuzz.withholding import WITHHELD

_FILE = Path("pyproject.toml")
_JSON_FLAGS = ("input", "answer", "config")


def read_settings() -> dict[str, Any]:
    try:
        document = tomllib.loads(_FILE.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(f"cannot read {_FILE}: {error}") from None
    tools = document.get("tool")
    settings = tools.get("thawline", {}) if isinstance(tools, dict) else {}
    if not isinstance(settings, dict):
        raise UsageError(f"tool.thawline in {_FILE} must be a table")
    return settings


def defaults_for(command: click.Command) -> dict[str, Any]:
    """The settings, as click's defaults for the command's parameters."""
    by_flag = {
        "target" if isinstance(parameter, click.Argument) else parameter.opts[0][2:]: parameter
        for parameter in command.params
    }
    defaults: dict[str, Any] = {}
    for flag, value in read_settings().items():
        check_name(f"setting in {_FILE}:", flag, by_flag)
        parameter = by_flag[flag]
        if parameter.multiple:
            defaults[str(parameter.name)] = [_as_text(flag, item) for item in _items(flag, value)]
        else:
            defaults[str(parameter.name)] = _as_text(flag, value)
    return defaults


def _items(flag: str, value: Any) -> list[Any]:
    if flag == "env" and isinstance(value, dict):
        return [f"{name}={text}" for name, text in value.items()]
    return value if isinstance(value, list) else [value]


def _as_text(flag: str, value: Any) -> str:
    if flag not in _JSON_FLAGS:
        if isinstance(value, str):
            return value
        if isinstance(value, list) and flag in ("faults", "durability"):
            return ",".join(map(str, value))
        if isinstance(value, list | dict) and flag != "context":
            raise UsageError(f"`{flag}` in {_FILE} takes a single value")
    try:
        return json.dumps(value)
    except TypeError:
        raise UsageError(f"`{flag}` in {_FILE} holds a date; write it as a string") from None


class FuzzCommand(click.Command):
    def parse_args(self, context: click.Context, arguments: list[str]) -> list[str]:
        """The settings describe the project's own app, so a built-in one ignores them."""
        named = self.make_parser(context).parse_args(list(arguments))[0].get("app")
        if not isinstance(named, str) or is_users(named):
            context.default_map = defaults_for(self)
        return super().parse_args(context, arguments)


def writable_from_settings() -> tuple[str, ...]:
    """No case holds these: only whoever replays it may open up their disk."""
    return tuple(map(str, _items("writable", read_settings().get("writable", []))))


def secrets_from_settings(target: Target) -> dict[str, Any]:
    """The options that a case holds only in part, as `with_options` takes them."""
    settings = read_settings()
    given: dict[str, Any] = {
        flag: _as_text(flag, settings[flag]) for flag in ("context", "config") if flag in settings
    }
    for flag, name in (("input", "inputs"), ("answer", "answers")):
        if flag in settings and WITHHELD in repr(getattr(target, name)):
            given[name] = tuple(_as_text(flag, item) for item in _items(flag, settings[flag]))
    return given | {"env": tuple(map(str, _items("env", settings.get("env", []))))}
