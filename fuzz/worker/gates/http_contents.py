"""What a request says: its arguments and its idempotency key, with its secrets left out."""

import json
import re
from collections.abc import Mapping
from urllib.parse import parse_qsl, unquote

from thawline.fuzz.config.secrets import in_url, is_secret_name
from thawline.models.values import Json

_SECRET = "<secret>"
_BODY_LENGTH_MAX = 2000
_PATH_SECRET_LENGTH_MIN = 8
_KEY_NAME = re.compile(
    r"(x-)?idempotency[-_]?(key|token)|(paypal|repeatability)-request-id", re.IGNORECASE
)

known_secrets: set[str] = set()
"""Those in the app's settings."""


def arguments_of(query: str, content_type: str, body: object) -> dict[str, Json]:
    arguments: dict[str, Json] = {"query": dict(parse_qsl(query))} if query else {}
    text = body.decode(errors="replace") if isinstance(body, bytes | bytearray) else body
    if not (isinstance(text, str) and text) or content_type.startswith("multipart/"):
        return arguments
    if "form-urlencoded" in content_type:
        return arguments | {"data": dict(parse_qsl(text))}
    try:
        return arguments | {"json": json.loads(text)}
    except (ValueError, RecursionError):
        return arguments | {"data": text[:_BODY_LENGTH_MAX]}


def take_key(headers: Mapping[str, str], arguments: dict[str, Json]) -> str | None:
    """A key in the query or the body is taken out, since it is no part of what is asked for."""
    keys = [text for name, text in headers.items() if _KEY_NAME.fullmatch(name)]
    for part in arguments.values():
        if isinstance(part, dict):
            keys += [part.pop(name) for name in list(part) if _KEY_NAME.fullmatch(name)]
    return next((str(key) for key in keys if key), None)


def is_login(arguments: dict[str, Json]) -> bool:
    """Whether it asks an OAuth server for a token."""
    return any(isinstance(part, dict) and "grant_type" in part for part in arguments.values())


def without_secrets(value: Json, is_secret: bool = False, depth: int = 100) -> Json:
    if isinstance(value, dict) and depth:
        return {k: without_secrets(v, is_secret_name(k), depth - 1) for k, v in value.items()}
    if isinstance(value, list) and depth:
        return [without_secrets(item, is_secret, depth - 1) for item in value]
    return _SECRET if is_secret and isinstance(value, str) else value


def path_without_secrets(host: str, path: str) -> str:
    """An effect's name holds the path, and stands in a case where nothing can be withheld."""
    tokens = [one for one in in_url(f"https://{host}{path}") if re.search(r"\d|[A-Z].*[A-Z]", one)]
    for secret in sorted(known_secrets.union(tokens), key=lambda one: (-len(one), one)):
        if len(secret) >= _PATH_SECRET_LENGTH_MIN and secret in unquote(path):
            path = unquote(path).replace(secret, _SECRET)
    return path
