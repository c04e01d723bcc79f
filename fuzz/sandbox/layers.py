"""Remembers the private files as they stand after loading, and puts them back."""

import itertools
import os
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path

SQLITE_HEADER = b"SQLite format 3\0"
_SQLITE_MODE_AT, _SQLITE_COUNTERS_AT = 18, (24, 92)
_NOT_WAL = b"\1"
_SQLITE_COUNTER_STEP = 1 << 14

_restorations = itertools.count(1)

Marks = dict[str, tuple[int, ...]]
"""By relative path, what tells that an entry has changed."""


class Layer:
    """One private folder: an overlay of a real one, or a plain temporary folder.

    Files go back in place, rather than by a new mount, since an app keeps them open.
    """

    def __init__(
        self, merged: Path, saved: Path, upper: Path | None = None, lower: Path | None = None
    ) -> None:
        """`upper` holds the overlay's changes, and `lower` is the real folder."""
        self.merged = merged
        self._saved = saved
        self._upper = upper or merged
        self._lower = lower
        self._originals: dict[str, Path | None] = {}
        """Where loading changed a path: its copy, or None if it is to be absent."""
        self._clean: Marks = {}

    def remember(self, only_new: bool = False) -> list[str]:
        """Make the present state the one to go back to, and give the paths that this changes.

        With `only_new`, paths that were there before go back instead.
        """
        changed = self._changed()
        for path in changed:
            if not only_new or self._original(path) is None:
                self._originals[path] = self._save(path)
        if only_new:
            self.restore()
        self._clean = self.marks()
        return changed

    def restore(self) -> list[str]:
        changed = self._changed()
        for path in changed:
            # A parent that has just become a link again may lead anywhere.
            if all(_is_folder(self.merged / parent) for parent in Path(path).parents):
                self._put_back(path)
        if changed:
            self._clean = self.marks()
        return changed

    def marks(self) -> Marks:
        return dict(scan(self._upper))

    def _changed(self) -> list[str]:
        """Parents come first."""
        now = self.marks()
        changed = {path for path, _ in now.items() ^ self._clean.items()}
        # SQLite writes this index through a mapping, which changes no time stamp.
        indexes = {path.removesuffix("-wal") + "-shm" for path in changed}
        return sorted(changed | (indexes & now.keys()))

    def _save(self, path: str) -> Path | None:
        source, copy = self.merged / path, self._saved / path
        if not os.path.lexists(source):
            return None
        copy.parent.mkdir(parents=True, exist_ok=True)
        _copy(source, copy)
        if _is_folder(source) and self._lower and _is_folder(self._lower / path):
            # A folder that was removed and made again hides what the real one holds.
            hidden = set(_names(self._lower / path)) - set(_names(source))
            self._originals.update(dict.fromkeys(os.path.join(path, name) for name in hidden))
        return copy

    def _original(self, path: str) -> Path | None:
        if path in self._originals:
            return self._originals[path]
        parent = os.path.dirname(path)
        if self._lower is None or not os.path.lexists(self._lower / path):
            return None
        above = self._original(parent) if parent else self._lower
        is_inside = above is not None and _is_folder(above) and _is_folder(self._lower / parent)
        return self._lower / path if is_inside else None

    def _put_back(self, path: str) -> None:
        original, target = self._original(path), self.merged / path
        if original is None:
            _remove(target)
            return
        _copy(original, target)
        if _is_folder(original):
            wanted = {*_names(original), *(_names(self._lower / path) if self._lower else ())}
            for name in sorted(wanted - set(_names(target))):
                self._put_back(os.path.join(path, name))


def scan(folder: Path, prefix: str = "") -> Iterator[tuple[str, tuple[int, ...]]]:
    """Without compiled Python, which a worker would only have to make again."""
    for name in _names(folder / prefix):
        if name == "__pycache__":
            continue
        path = os.path.join(prefix, name)
        try:
            found = os.lstat(os.path.join(folder, path))
        except FileNotFoundError:  # A child process is still at work.
            continue
        yield path, (found.st_mode, found.st_size, found.st_mtime_ns, found.st_ctime_ns)
        if stat.S_ISDIR(found.st_mode):
            yield from scan(folder, path)


def keeps_write_ahead_log(file: Path) -> bool:
    with file.open("rb") as opened:
        header = opened.read(_SQLITE_MODE_AT + 1)
    return header.startswith(SQLITE_HEADER) and not header.endswith(_NOT_WAL)


def _names(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return []


def _is_folder(path: Path) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def _remove(path: Path) -> None:
    if _is_folder(path):
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _can_overwrite(original: Path, target: Path) -> bool:
    wanted, found = original.lstat(), target.lstat()
    if stat.S_IFMT(wanted.st_mode) != stat.S_IFMT(found.st_mode):
        return False
    return not stat.S_ISLNK(found.st_mode) and (stat.S_ISDIR(found.st_mode) or found.st_nlink == 1)


def _copy(source: Path, target: Path) -> None:
    """One entry, without what a folder holds. A socket or a pipe cannot be copied."""
    found = source.lstat()
    if os.path.lexists(target) and not _can_overwrite(source, target):
        _remove(target)
    if stat.S_ISLNK(found.st_mode):
        target.symlink_to(source.readlink())
    elif stat.S_ISDIR(found.st_mode):
        target.mkdir(exist_ok=True)
        target.chmod(stat.S_IMODE(found.st_mode))
    elif stat.S_ISREG(found.st_mode) and os.access(source, os.R_OK, effective_ids=True):
        _overwrite(source, target)
        target.chmod(stat.S_IMODE(found.st_mode))
        os.utime(target, ns=(found.st_atime_ns, found.st_mtime_ns))


def _overwrite(source: Path, target: Path) -> None:
    target.touch()
    target.chmod(0o600)
    # Not emptied first: a worker that has the file mapped would die of that.
    with source.open("rb") as old, target.open("r+b") as new:
        shutil.copyfileobj(old, new)
        new.truncate()
        new.seek(0)
        header = new.read(100)
        if header.startswith(SQLITE_HEADER) and header[_SQLITE_MODE_AT:][:1] == _NOT_WAL:
            # An open connection trusts its cached pages if it knows this counter's value.
            counter = (next(_restorations) * _SQLITE_COUNTER_STEP % 2**32).to_bytes(4)
            for place in _SQLITE_COUNTERS_AT:
                new.seek(place)
                new.write(counter)
