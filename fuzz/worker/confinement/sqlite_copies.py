"""Without a private view: SQLite opens a copy, since even a reader makes files beside a database.

Tables may be created there, as a saver or a cache does at import. A change of rows is refused.
"""

import hashlib
import os
import shutil
import sqlite3
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from thawline.fuzz.sandbox.contents import OWN_FOLDER
from thawline.fuzz.worker.confinement import audit
from thawline.fuzz.worker.confinement.writes import Writes

_CHANGES = (sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE)


def install(writes: Writes, temporary: str) -> None:
    connect: Callable[..., sqlite3.Connection] = sqlite3.connect

    def connect_to_copy(database: Any, *args: Any, **kwargs: Any) -> sqlite3.Connection:
        real = _file_of(database, bool(kwargs.get("uri")))
        is_copied = real is not None and not writes.allows(real)
        if real and is_copied:
            database = _copy(real, Path(temporary, OWN_FOLDER))
        connection = connect(database, *args, **kwargs)
        if real and not is_copied and not writes.allows(real.parent):
            connection.execute("PRAGMA journal_mode = memory")  # It may make no file beside it.
        connection.set_authorizer(partial(_authorise, writes, real if is_copied else None))
        return connection

    def check(event: str, arguments: tuple[Any, ...]) -> None:
        if (file := _file_of(arguments[0], True)) and not writes.allows(file):
            writes.refuse(file)

    for module in (sqlite3, sqlite3.dbapi2):
        vars(module)["connect"] = connect_to_copy
    audit.listen(["sqlite3.connect"], check)


def _file_of(database: Any, is_uri: bool) -> Path | None:
    name = os.fsdecode(database)
    if is_uri and name.startswith("file:"):
        name = "" if "mode=memory" in name else unquote(urlsplit(name).path)
    return None if name in ("", ":memory:") else Path(name).resolve()


def _copy(real: Path, folder: Path) -> Path:
    copy = folder / hashlib.sha256(bytes(real)).hexdigest()[:16]
    for suffix in () if copy.exists() else ("", "-wal"):
        if os.path.isfile(f"{real}{suffix}"):
            shutil.copyfile(f"{real}{suffix}", f"{copy}{suffix}")
    return copy


def _authorise(
    writes: Writes,
    real: Path | None,
    action: int,
    subject: str | None,
    detail: str | None,
    database: str | None,
    trigger: str | None,
) -> int:
    """SQLite takes an exception for a denial."""
    if action == sqlite3.SQLITE_ATTACH:
        # A name that is given as a parameter is not shown here.
        other = (
            Path("an attached database").resolve() if subject is None else _file_of(subject, True)
        )
        if other and not writes.allows(other):
            writes.refuse(other)
    is_the_apps = database == "main" and not (subject or "").startswith("sqlite_")
    if real and action in _CHANGES and is_the_apps:
        writes.refuse(real)
    return sqlite3.SQLITE_OK
