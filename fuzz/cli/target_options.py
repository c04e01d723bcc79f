"""The options that describe the user's own app."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from thawline.fuzz.cli.options import PATH, parsed, together
from thawline.fuzz.errors import UsageError
from thawline.fuzz.files import parse_json, read_json
from thawline.fuzz.targets.secrets import is_secret_name
from thawline.fuzz.targets.target import Target
from thawline.models.values import Json

_FUNC = re.compile(r'[^\s{\["][^{]*:[\w.]+')


def _many(flag: str, name: str, metavar: str, help: str) -> Any:
    return click.option(flag, name, metavar=metavar, multiple=True, help=help)


def _read_replies(path: Path) -> tuple[Json, ...]:
    replies = read_json(path)
    if not isinstance(replies, list) or not replies:
        raise UsageError(f"{path} must hold a list of replies")
    return tuple(replies)


target_options = together(
    _many("--input", "inputs", "JSON", "The input of a turn."),
    _many("--answer", "answers", "JSON", "An answer that callers may give."),
    _many("--effect", "effects", "FUNC[=JSON]", "Replace with a ledger entry, returning JSON."),
    _many("--stub", "stubs", "FUNC[=JSON]", "Replace with a canned result."),
    _many("--effect-key", "effect_keys", "EFFECT=ARG", "Repeats with one such key count once."),
    _many("--read-only", "read_only", "TOOL", "This tool is no effect."),
    click.option(
        "--replies",
        type=PATH,
        metavar="FILE",
        callback=parsed(_read_replies),
        help="A JSON list of what the chat model says.",
    ),
    click.option("--handlers", metavar="FUNC", help="Call the graph through your own functions."),
    _many("--invariant", "invariants", "FUNC", "Must hold of the ledger and the final state."),
    click.option("--context", metavar="JSON|FUNC", help="The context of every call."),
    click.option("--config", metavar="JSON", help="The config of every call."),
    _many("--env", "env", "KEY=VALUE", "Set before the import; {dsn} is the run's database."),
    _many("--allow", "allow", "HOST:PORT", "Let the app connect to this address."),
    _many("--writable", "writable", "PATH", "Let writes under this path reach the real disk."),
    _many("--allow-process", "allow_processes", "NAME", "Let it run where it cannot be contained."),
    click.option("--stream", is_flag=True, help="Call stream(), with a gate at each chunk."),
)


def with_options(target: Target, options: Mapping[str, Any]) -> Target:
    """The options that were given replace what the target has."""
    given = {name: value for name, value in options.items() if value not in (None, (), False)}
    for name in {"inputs", "answers"} & given.keys():
        given[name] = tuple(_json(text, f"--{name[:-1]}") for text in given[name])
    if "config" in given:
        given["config"] = parse_json(given["config"], "--config")
    if "context" in given:
        is_func = _FUNC.fullmatch(given["context"])
        given["context_from"] = given["context"] if is_func else None
        given["context"] = None if is_func else parse_json(given["context"], "--context")
    if "env" in given:
        given["env"] = target.env | dict(map(_assignment, given["env"]))
    return replace(target, **given)


def _json(text: str, flag: str) -> Json:
    try:
        # What is not JSON cannot be searched for secrets.
        is_safe = not (is_secret_name(text[:40]) or "://" in text[:40])
        return parse_json(text, f"{flag} {text[:40]}" if is_safe else f"one {flag}")
    except UsageError as error:
        hint = f"; a string is written '\"{text}\"'" if re.fullmatch(r"[\w ]+", text) else ""
        raise UsageError(f"{error}{hint}") from None


def _assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not name or not equals:
        raise UsageError("--env takes KEY=VALUE")
    return name, value
