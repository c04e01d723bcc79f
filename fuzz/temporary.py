"""A full temporary folder is the user's to mend, and says nothing of the target or of thawline."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from thawline.fuzz.errors import InternalError, UsageError

_FREE_BYTES_MIN = 1 << 20
# Postgres removes what it could not finish, so its failure may leave this much free.
_SERVER_BYTES = 128 << 20


def check_room(bytes_min: int = _FREE_BYTES_MIN) -> None:
    # `tempfile` would pass over a full folder, and in the end take the working one.
    for folder in (os.environ.get("TMPDIR") or "/tmp", tempfile.tempdir):
        with suppress(OSError):
            if folder and (usage := shutil.disk_usage(folder)).total and usage.free < bytes_min:
                raise _full(folder)


@contextmanager
def blaming_a_full_folder() -> Iterator[None]:
    check_room()
    try:
        yield
    except InternalError:
        check_room(_SERVER_BYTES)
        raise
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise _full(tempfile.gettempdir()) from None


def _full(folder: str) -> UsageError:
    return UsageError(
        f"the temporary folder {folder} is full: free about 200 MB there, or set TMPDIR to another"
    )
