"""Readies a worker for its private view, or else refuses what the view would have contained."""

import errno
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

from thawline.fuzz.protocol.control import Confinement
from thawline.fuzz.sandbox import landlock
from thawline.fuzz.worker.confinement import processes, sqlite_copies
from thawline.fuzz.worker.confinement.writes import HARMLESS_DEVICES, Writes

_SEMAPHORES = "/dev/shm"


def confine(confinement: Confinement, allowed_programs: Sequence[str]) -> None:
    """Call before any thread starts."""
    if confinement.view:
        for name in ("rename", "replace"):
            setattr(os, name, _across_overlays(getattr(os, name)))
        return
    tempfile.tempdir = None
    sys.dont_write_bytecode = True
    sqlite_copies.install(Writes(restrict(confinement)), confinement.temporary)
    processes.refuse_all_but(allowed_programs)


def restrict(confinement: Confinement) -> tuple[str, ...]:
    """Do what outlasts an `exec`, where there is no view. Gives the paths that may be written."""
    os.environ.update(dict.fromkeys(("TMPDIR", "TEMP", "TMP"), confinement.temporary))
    writable = (confinement.temporary, *confinement.writable)
    if confinement.uses_landlock and landlock.version():
        landlock.restrict((*writable, *HARMLESS_DEVICES, _SEMAPHORES), confinement.ports)
    return writable


def _across_overlays(rename: Callable[..., None]) -> Callable[..., None]:
    """An overlay renames no real folder, and one real file system may be several overlays.

    A `--writable` file is a mount, and cannot be replaced.
    """

    @wraps(rename)
    def renaming(src: Any, dst: Any, **descriptors: Any) -> None:
        try:
            rename(src, dst, **descriptors)
        except OSError as error:
            if error.errno not in (errno.EXDEV, errno.EBUSY) or descriptors:
                raise
            if os.path.isdir(src) and not os.path.islink(src):
                shutil.copytree(src, dst, symlinks=True, dirs_exist_ok=True)
                shutil.rmtree(src)
            else:
                shutil.copy2(src, dst, follow_symlinks=False)
                os.unlink(src)

    return renaming
