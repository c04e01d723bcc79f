"""Finds the secrets among an app's settings. Each comes with the name of its place."""

import io
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from dotenv import dotenv_values

from thawline.fuzz.config.target import Target
from thawline.fuzz.withholding import LENGTH_MIN, WITHHELD

_NamedValues = Iterator[tuple[str, str]]

_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SECRET_WORD = re.compile(
    r"(api|access|secret|private)?keys?|\w*(token|secret|password|passwd|passphrase|credential)s?"
    r"|pass(code)?|pw|pwd|auth|authorization|bearer|cookies?|dsn|pin|otp|sk|pat|sig|signature"
    r"|jwt|creds?|salt|hmac|webhook"
)
# Keys that name a thing, and open nothing.
_PLAIN_NAME = re.compile(
    r"(idempotency|dedup\w*|request|order|sort|primary|cache|partition|object|issue|public) keys?$"
    r"|^(old)?pwd$|auth sock$|\b(file|path|dir|type)$"
)
# A plain word, such as a role or a region, often steers the graph, and a replay needs it.
_PLAIN_WORD = re.compile(r"[A-Za-z][a-z]{0,11}|.{0,3}|\{(?:dsn|redis|thread_id)\}")
_SWITCH = re.compile(r"true|false|none|null|\{(?:dsn|redis|thread_id)\}", re.IGNORECASE)
_NUMBER = re.compile(r"[\d.]{1,7}")
_URL = re.compile(
    r"[a-z][\w+.-]*://(?:([^\s/:@]*:(?!\d+/)[^\s]*?|[^\s/]*)@(?![^\s/]*@))?([^\s/?#]*)([^\s?#\"']*)(?:\?([^\s#\"']*))?",
    re.I,
)
# As in a query, a connection string, a list of headers, or JSON inside a string.
_PAIR = re.compile(r"""([\w-]+)(?:=|\s=\s|":\s*(?="))(?:'([^']+)'|"([^"]+)"|([^\s;&,]+))""")
_SETTING = re.compile(
    r"""(?<![\w-])([\w-]+)["']?[ \t]*[:=][ \t]*(?:'([^'\n]+)'|"([^"\n]+)"|([^\s{\[]\S*))"""
)
_LOGIN = re.compile(r"^[\w.-]+:([^\s/]\S*)@(?:tcp|unix)\(")
_BOT_PATH = re.compile(r"/bot\d+:")


def in_target(target: Target, context: Any) -> dict[str, str]:
    """In the settings nearly any string may be a secret. In what callers send, few are."""
    results = {}
    for function, _, result in (
        spec.partition("=") for spec in (*target.effects, *target.stubs, *target.http)
    ):
        with suppress(ValueError):
            results[function.rpartition(":")[2]] = {"result": json.loads(result)}
    sent = {"input": target.inputs, "answer": target.answers, "reply": target.replies} | results
    settings = {"context": context, "config": target.config, "env": target.env}
    return _collected(_by_name(sent, ""), _all_but_plain(settings, "", _public(target)))


def in_environment(environment: Mapping[str, str]) -> dict[str, str]:
    named = {name: text for name, text in environment.items() if not _is_count(name, text)}
    return _collected(_by_name(named, "env"))


def in_env_file(path: Path, target: Target) -> dict[str, str]:
    values = {k: v for k, v in read_env_file(path).items() if not _is_count(k, v)}
    others = {name: text for name, text in values.items() if not _NUMBER.fullmatch(text)}
    return _collected(_by_name(values, "env"), _all_but_plain(others, "env", _public(target)))


def in_settings_file(path: Path, target: Target) -> dict[str, str]:
    """Names and values are told by their look, which serves YAML, TOML, INI and JSON alike."""
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    pairs = [(name, "".join(spellings).strip()) for name, *spellings in _SETTING.findall(text)]
    # A data file has names such as `key` and `token` too, with values that are plain words.
    pairs = [(name, one) for name, one in pairs if _is_no_word(one) and not _NUMBER.fullmatch(one)]
    found = _collected(*(_by_name({name: one}, "") for name, one in pairs))
    return {
        secret: f"{path.name}:{place}"
        for secret, place in found.items()
        if secret not in _public(target)
    }


def read_env_file(path: Path) -> dict[str, str]:
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    return {k: v for k, v in dotenv_values(stream=io.StringIO(text)).items() if v is not None}


def is_secret_name(name: str) -> bool:
    words = [word.lower() for word in _WORDS.findall(name)]
    is_run_together = name.isupper() and name.endswith("KEY")
    has_word = is_run_together or any(map(_SECRET_WORD.fullmatch, words))
    return has_word and not _PLAIN_NAME.search(" ".join(words))


def _is_count(name: str, text: str) -> bool:
    return "tokens" in name.lower() and text.isdecimal()


def _public(target: Target) -> str:
    return json.dumps([target.inputs, target.answers], ensure_ascii=False)


def _collected(*sources: _NamedValues) -> dict[str, str]:
    found: dict[str, str] = {}
    for text, place in (pair for source in sources for pair in source):
        if len(text) >= LENGTH_MIN and WITHHELD not in text and not _SWITCH.fullmatch(text):
            found.setdefault(text, place)
    return found


def _by_name(value: Any, start: str) -> _NamedValues:
    for place, text in _strings(value, start):
        if any(map(is_secret_name, place.split("."))):
            yield text, place
            yield text.removeprefix("Bearer "), place
        yield from ((part, place) for part in _credentials(text, place))


def _all_but_plain(value: Any, start: str, public: str) -> _NamedValues:
    yield from _by_name(value, start)
    for place, text in _strings(value, start):
        if not _PLAIN_WORD.fullmatch(text) and text not in public:
            yield text, place


def _credentials(text: str, place: str) -> Iterator[str]:
    for login, host, path, query in _URL.findall(text) if "://" in text else ():
        user, colon, password = login.partition(":")
        # A name with no password is a token, unless it is a plain word such as `postgres`.
        secret = password if colon else "" if _PLAIN_WORD.fullmatch(user) else user
        yield from (secret, unquote(secret))
        if "hook" in (place + host + path).lower() or _BOT_PATH.match(path):
            yield from (path.lstrip("/"), *filter(_is_no_word, path.split("/")))
            yield from filter(_is_no_word, re.findall(r"=([^&]+)", query))
        yield from re.findall(r"\bcode=([^&]{16,})", query)
    for name, *spellings in _PAIR.findall(text):
        if is_secret_name(name):
            yield from ("".join(spellings), unquote("".join(spellings)))
    yield from _LOGIN.findall(text)


def _is_no_word(text: str) -> bool:
    return not _PLAIN_WORD.fullmatch(text)


def _strings(value: Any, place: str, depth: int = 100) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield place, value
        return
    if isinstance(value, list | tuple):
        value = dict(enumerate(value))
    if not isinstance(value, Mapping):  # Objects may refer to each other without end.
        value, depth = getattr(value, "__dict__", {}), min(depth, 5)
    for name, part in list(value.items()) if depth else ():
        yield from _strings(part, f"{place}.{name}".lstrip("."), depth - 1)
