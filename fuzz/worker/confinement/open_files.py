"""Notices a file that a worker still writes to, though the reset has removed it."""

import fcntl
import os
import stat
from contextlib import suppress


def removed_files() -> set[tuple[int, int]]:
    """Not those that are only appended to: nothing reads a log back."""
    found = set()
    for name in os.listdir("/dev/fd"):
        with suppress(OSError):
            status = os.fstat(int(name))
            is_removed = stat.S_ISREG(status.st_mode) and not status.st_nlink
            if is_removed and not fcntl.fcntl(int(name), fcntl.F_GETFL) & os.O_APPEND:
                found.add((int(name), status.st_ino))
    return found
