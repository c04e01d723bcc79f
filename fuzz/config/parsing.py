"""Turns options, as they are typed, into settings."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

from thawline.fuzz.config.installed import require_faults, why_unsupported
from thawline.fuzz.config.limits import Bounds
from thawline.fuzz.config.plan import LEVELS, Level
from thawline.fuzz.config.secrets import is_secret_name
from thawline.fuzz.config.shard import Shard
from thawline.fuzz.config.target import SAVERS, Target, check_name
from thawline.fuzz.errors import UsageError
from thawline.fuzz.files import parse_json
from thawline.models.anomalies import CONTRACTS, Contract
from thawline.models.faults import FAULTS, Fault
from thawline.models.moves import DURABILITIES, Durability
from thawline.models.values import Json

_FUNC = re.compile(r'[^\s{\["][^{]*:[\w.]+')


def _names(what: str, text: str, known: Sequence[str]) -> list[str]:
    names = [name.strip() for name in text.split(",")]
    for name in names:
        check_name(what, name, known)
    return names


def parse_faults(text: str, offered: Sequence[Fault] = FAULTS) -> tuple[Fault, ...]:
    """`all` stands for those that the worker has `offered`."""
    names = _names("fault", text, ("none", *FAULTS, "all"))
    if "none" in names and len(set(names)) > 1:
        raise UsageError("--faults none cannot be combined with other faults")
    require_faults(name for name in names if name in offered)
    if "all" in names:  # `preempt` slows every run, and has more gates than all the rest together.
        names += [fault for fault in offered if fault != "preempt" and not why_unsupported(fault)]
    return tuple(fault for fault in FAULTS if fault in names)


def parse_durabilities(text: str) -> tuple[Durability, ...]:
    names = _names("durability", text, DURABILITIES)
    return tuple(durability for durability in DURABILITIES if durability in names)


def parse_contract(name: str) -> Contract:
    check_name("contract", name, CONTRACTS)
    return cast(Contract, name)


def parse_seconds(seconds: float) -> float:
    if not 0 <= seconds < math.inf:
        raise UsageError(f"--time must be a number of seconds, not {seconds:g}")
    return seconds


def parse_hang_time(seconds: float) -> float:
    if not 0 < seconds < math.inf:
        raise UsageError(f"--hang-time must be more than 0 seconds, not {seconds:g}")
    return seconds


def parse_shard(text: str) -> Shard:
    found = re.fullmatch(r"([0-9]{1,4})/([0-9]{1,4})", text.strip())
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise UsageError(f"--shard takes I/N, where I counts from 1 to N, not `{text}`")
    return Shard(int(found[1]) - 1, int(found[2]))


def parse_bounds(text: str) -> Bounds:
    given: dict[str, int] = {}
    for part in text.split(","):
        name, _, number = part.strip().partition("=")
        if name not in vars(Bounds()) or not (number.isascii() and number.isdecimal()):
            raise UsageError(f"--bounds takes some of {replace(Bounds(), calls=3)}, not `{part}`")
        given[name] = int(number)
    if given.get("callers", 1) not in (1, 2) or given.get("calls") == 0:
        raise UsageError("--bounds: callers is 1 or 2, and calls is at least 1")
    return Bounds(**given)


def parse_levels(text: str) -> tuple[Level, ...]:
    names = _names("level", text, LEVELS)
    return tuple(level for level in LEVELS if level in names)


def parse_saver(name: str) -> str:
    if ":" not in name:
        check_name("saver", name, SAVERS, ", or path/to/file.py:name")
    return name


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
    for text in given.get("http", ()):
        parse_http_reply(text)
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


def parse_http_reply(text: str) -> tuple[str, Json]:
    """The pattern of a request's name, and the reply."""
    if not (found := re.fullmatch(r"(?s)\s*([A-Za-z*]+)\s+(?:https?://)?([^\s=?]+)\s*=(.*)", text)):
        raise UsageError(
            """--http takes 'METHOD HOST/PATH=JSON', such as 'POST pay.test/charges={"id": 1}'"""
        )
    place = found[2] if "/" in found[2] or found[2].endswith("*") else f"{found[2]}/"
    name = f"{found[1].upper()} {place}"
    return name, parse_json(found[3], f"the reply in --http {name}")


def parse_replies(replies: Json, source: str) -> tuple[Json, ...]:
    """A list for every model, or an object with those for each node or schema."""
    if isinstance(replies, dict) and replies:
        return tuple(
            {"for": name, "replies": given if isinstance(given, list) else [given]}
            for name, given in replies.items()
        )
    if not isinstance(replies, list | tuple) or not replies:
        raise UsageError(
            f"{source} must hold a list of replies, or an object with those of each node or schema"
        )
    return tuple(replies)
