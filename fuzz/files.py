"""Reads JSON that a user may have edited, and writes files that a crash cannot tear."""

import json
import os
from collections.abc import Iterable
from pathlib import Path

from thawline.fuzz.errors import UsageError
from thawline.models.values import Json

_DEPTH_MAX = 100


def parse_json(text: str | bytes, source: str) -> Json:
    """Bytes may be UTF-8, UTF-16 or UTF-32, with or without a BOM."""

    def no_constants(name: str) -> None:
        raise ValueError(f"{name} is not a JSON value")

    def no_repeats(pairs: list[tuple[str, Json]]) -> Json:
        names = [name for name, _ in pairs]
        if len(set(names)) < len(names):
            raise ValueError(f"the key {max(names, key=names.count)!r} appears twice")
        return dict(pairs)

    if not text.strip():
        raise UsageError(f"{source} is empty")
    try:
        value = json.loads(text, parse_constant=no_constants, object_pairs_hook=no_repeats)
        too_deep = _deeper_than(value, _DEPTH_MAX)
        json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
    except RecursionError:
        too_deep = True
    except ValueError as error:
        raise UsageError(f"{source} is not valid JSON: {error}") from None
    if too_deep:
        raise UsageError(f"{source} is nested more than {_DEPTH_MAX} levels deep")
    return value


def _deeper_than(value: Json, depth: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return depth == 0 or any(_deeper_than(item, depth - 1) for item in items)


def read_json(path: Path) -> Json:
    try:
        return parse_json(path.read_bytes(), str(path))
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None


def check_writable(path: Path) -> None:
    """Fail now, rather than after a long search."""
    folder = next(parent for parent in path.absolute().parents if os.path.lexists(parent))
    if path.is_dir():
        raise UsageError(f"cannot write {path}: it is a folder")
    if not folder.is_dir():
        raise UsageError(f"cannot write {path}: {folder.name} is not a folder")
    if not os.access(path if _is_device(path) else folder, os.W_OK):
        raise UsageError(f"cannot write {path}: permission denied")


def _is_device(path: Path) -> bool:
    return path.exists() and not path.is_file()


def write_whole(path: Path, text: str) -> None:
    content = text.encode(errors="backslashreplace")
    draft = path.with_name(f".{path.name}.{os.getpid()}.draft")
    try:
        if path.is_symlink() or _is_device(path):  # Such as /dev/stdout, not to be replaced.
            path.write_bytes(content)
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None


def check_not_among(outputs: Iterable[Path | None], inputs: Iterable[Path]) -> None:
    read = {path.resolve() for path in inputs}
    for path in filter(None, outputs):
        if path.resolve() in read:
            raise UsageError(f"cannot write a report to {path}: this command reads that file")
