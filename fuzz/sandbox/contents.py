"""Sums up what the app's files hold, to tell a write that changed them from one that did not."""

import hashlib
import os
import re
import sqlite3
import stat
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path

from thawline.fuzz.sandbox.layers import SQLITE_HEADER, Layer, scan

OWN_FOLDER = ".thawline"
"""Where thawline keeps files of its own, inside the private temporary folder."""

# The second is how `tempfile` names a file.
_IGNORED = re.compile(rf"(^|/)({re.escape(OWN_FOLDER)}/|tmp[a-z0-9_]{{8}}[^/]*$)")
_SQLITE_SIDE_FILE = re.compile(r"-(wal|shm|journal)$")
_REAL_ENTRIES_MAX = 2000
_SMALL_BYTES_MAX = 4 << 20


class Contents:
    """Gives a digest of each file that the app has written."""

    def __init__(self, layers: Sequence[Layer], writable: Sequence[Path]) -> None:
        self._layers = layers
        self._writable = writable
        self._known: dict[Path, tuple[object, str]] = {}

    def digest(self) -> dict[str, str]:
        marks: dict[Path, list[object]] = {}
        for file, mark in self._files():
            marks.setdefault(Path(_SQLITE_SIDE_FILE.sub("", str(file))), []).append(mark)
        for file, together in marks.items():
            if self._known.get(file, (None,))[0] != together:
                # A large file is read only once it has been seen to change.
                is_read = file in self._known or not _is_large(file)
                self._known[file] = together, _content_of(file) if is_read else "large"
        return {str(file): self._known[file][1] for file in sorted(marks)}

    def _files(self) -> Iterator[tuple[Path, tuple[int, ...]]]:
        found = [(layer.merged, layer.marks()) for layer in self._layers]
        for path in self._writable:
            if path.is_file():
                yield path, (path.stat().st_size, path.stat().st_mtime_ns)
            found.append((path, dict(islice(scan(path), _REAL_ENTRIES_MAX))))
        for folder, marks in found:
            for name, mark in sorted(marks.items()):
                if not (stat.S_ISDIR(mark[0]) or _IGNORED.search(name)):
                    yield folder / name, mark


def _is_large(file: Path) -> bool:
    return os.path.isfile(file) and file.stat().st_size > _SMALL_BYTES_MAX


def _hashed(file: Path) -> str:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()


def _content_of(file: Path) -> str:
    """A small database counts by its rows, since SQLite also stamps a write that changes none."""
    with suppress(OSError):
        if file.is_symlink() or not file.is_file():
            return "no file"
        if _is_large(file):
            return "".join(map(_hashed, filter(Path.exists, (file, Path(f"{file}-wal")))))
        content = file.read_bytes()
        if content.startswith(SQLITE_HEADER):
            with (
                suppress(sqlite3.Error),
                closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", timeout=0, uri=True)) as rows,
            ):
                content = "".join(sorted(rows.iterdump())).encode()
        return hashlib.sha256(content).hexdigest()
    return "unreadable"
