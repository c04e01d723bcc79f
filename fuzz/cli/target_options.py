"""The options that describe the user's own app."""

from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from thawline.fuzz.cli.options import PATH, parsed, together
from thawline.fuzz.config.parsing import parse_replies
from thawline.fuzz.config.target import Target
from thawline.fuzz.files import read_json
from thawline.models.values import Json


def _many(flag: str, name: str, metavar: str, help: str) -> Any:
    return click.option(flag, name, metavar=metavar, multiple=True, help=help)


def _read_replies(path: Path) -> tuple[Json, ...]:
    return parse_replies(read_json(path), str(path))


target_options = together(
    _many("--input", "inputs", "JSON", "The input of a turn."),
    _many("--answer", "answers", "JSON", "An answer that callers may give."),
    _many("--effect", "effects", "FUNC[=JSON]", "Replace with a ledger entry, returning JSON."),
    _many("--stub", "stubs", "FUNC[=JSON]", "Replace with a canned result."),
    _many("--effect-key", "effect_keys", "EFFECT=ARG", "Repeats with one such key count once."),
    _many("--read-only", "read_only", "NAME", "This tool or request is no effect."),
    click.option(
        "--replies",
        type=PATH,
        metavar="FILE",
        callback=parsed(_read_replies),
        help="What the chat model says: a JSON list, or lists by node or schema.",
    ),
    click.option("--handlers", metavar="FUNC", help="Call the graph through your own functions."),
    click.option(
        "--server", metavar="FUNC", help="Call it through an app with LangGraph's server API."
    ),
    _many("--http", "http", "'METHOD HOST/PATH=JSON'", "The reply to an outgoing request."),
    _many("--invariant", "invariants", "FUNC", "Must hold of the ledger and the final state."),
    click.option("--context", metavar="JSON|FUNC", help="The context of every call."),
    click.option("--config", metavar="JSON", help="The config of every call."),
    _many(
        "--env",
        "env",
        "KEY=VALUE",
        "Set before the import; {dsn} and {redis} are the run's own servers.",
    ),
    _many("--allow", "allow", "HOST:PORT", "Let the app connect to this address."),
    _many("--writable", "writable", "PATH", "Let writes under this path reach the real disk."),
    _many("--allow-process", "allow_processes", "NAME", "Let it run where it cannot be contained."),
    click.option("--stream", is_flag=True, help="Call stream(), with a gate at each chunk."),
)


def take_target_flags(flags: dict[str, Any]) -> dict[str, Any]:
    """Remove those that `with_options` takes, and give them."""
    return {field.name: flags.pop(field.name) for field in fields(Target) if field.name in flags}
