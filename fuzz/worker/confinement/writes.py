"""Without a private view: refuses each write outside the writable paths, before it happens."""

import dbm
import fcntl
import os
import shlex
import sys
from collections.abc import Callable, Sequence
from functools import partial, wraps
from pathlib import Path
from typing import Any, NoReturn

from thawline.fuzz.worker.confinement import audit, refusals

HARMLESS_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/tty", "/dev/stdout", "/dev/stderr")

_OPEN_TO_WRITE = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_PATH_BYTES_MAX = 1024
# For each event, where each path stands among its arguments, and where its `dir_fd` does.
_ENTRIES: dict[str, tuple[tuple[int, int | None], ...]] = {
    "os.remove": ((0, 1),),
    "os.rmdir": ((0, 1),),
    "shutil.rmtree": ((0, 1),),
    "os.mkdir": ((0, 2),),
    "os.rename": ((0, 2), (1, 3)),
    "os.link": ((0, 2), (1, 3)),  # A second name would let the first be written.
    "os.symlink": ((1, 2),),
}
# These follow a link, and change what it leads to.
_CONTENTS: dict[str, int | None] = {
    "os.chmod": 2,
    "os.chown": 3,
    "os.utime": 3,
    **dict.fromkeys(("os.truncate", "os.chflags", "os.setxattr", "os.removexattr")),
}


class Writes:
    """Checks each path that the app opens for writing, moves or removes."""

    def __init__(self, writable: Sequence[str]) -> None:
        self._writable = list(map(Path, writable))
        audit.listen(_ENTRIES, self._check_entries)
        audit.listen(_CONTENTS, self._check_contents)
        audit.listen(["open"], self._check_open)
        audit.listen(["socket.bind"], self._check_socket)
        # These raise no event, or one that leaves out `dir_fd`.
        for name in ("open", "mkfifo", "mknod"):
            setattr(os, name, self._checking_first(getattr(os, name)))
        vars(dbm)["open"] = partial(self._open_dbm, dbm.open)

    def _open_dbm(
        self, open_dbm: Callable[..., Any], file: Any, flag: str = "r", *mode: int, **more: int
    ) -> Any:
        """`shelve` writes through it, from C."""
        if flag != "r":
            self._check_file(file, None)
        return open_dbm(file, flag, *mode, **more)

    def allows(self, path: Path) -> bool:
        return any(map(path.is_relative_to, self._writable))

    def refuse(self, path: Path, error: type[Exception] = PermissionError) -> NoReturn:
        shown = os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path)
        refusals.refuse(
            f"change {shown}",
            f"let it really do so with --writable {shlex.quote(shown)}"
            " (this system offers no private view of the disk)",
            error,
        )

    def _check(self, path: Path) -> None:
        if not self.allows(path):
            self.refuse(path)

    def _check_open(self, event: str, arguments: tuple[Any, ...]) -> None:
        name, mode, flags = arguments
        is_checked = mode is None and sys._getframe(2).f_code.co_filename == __file__
        if flags & _OPEN_TO_WRITE and not isinstance(name, int) and not is_checked:
            self._check_file(name, None)

    def _check_file(self, name: Any, folder: int | None) -> None:
        if os.fsdecode(name) not in HARMLESS_DEVICES:
            self._check(_located(name, folder).resolve())

    def _check_entries(self, event: str, arguments: tuple[Any, ...]) -> None:
        for place, folder in _ENTRIES[event]:
            path = _located(arguments[place], None if folder is None else arguments[folder])
            path = path.resolve() if path.name == ".." else path.parent.resolve() / path.name
            fails_anyway = os.path.lexists(path) == (event == "os.mkdir")
            if not (fails_anyway and place == 0):
                self._check(path)

    def _check_contents(self, event: str, arguments: tuple[Any, ...]) -> None:
        name, folder = arguments[0], _CONTENTS[event]
        name = _path_of(name) if isinstance(name, int) else name
        self._check_file(name, None if folder is None else arguments[folder])

    def _check_socket(self, event: str, arguments: tuple[Any, ...]) -> None:
        name = os.fsdecode(arguments[1]) if isinstance(arguments[1], str | bytes) else ""
        if name and not name.startswith("\0"):
            self._check_file(name, None)

    def _checking_first(self, make: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(make)
        def checked(path: Any, *args: Any, **kwargs: Any) -> Any:
            flags = (*args, kwargs.get("flags", 0))[0] if make.__name__ == "open" else os.O_CREAT
            if flags & _OPEN_TO_WRITE:
                self._check_file(path, kwargs.get("dir_fd"))
            return make(path, *args, **kwargs)

        if make in os.supports_dir_fd:
            os.supports_dir_fd.add(checked)
        return checked


def _located(name: Any, folder: int | None) -> Path:
    """Python gives -1, or None, for no `dir_fd`."""
    start = Path.cwd() if folder is None or folder < 0 else _path_of(folder)
    return start / os.fsdecode(name)


def _path_of(descriptor: int) -> Path:
    if sys.platform == "darwin":
        found = fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(_PATH_BYTES_MAX))
        return Path(os.fsdecode(found.rstrip(b"\0")))
    return Path(os.readlink(f"/proc/self/fd/{descriptor}"))
