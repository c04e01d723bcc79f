"""In a database that holds other things, refuses the SQL that the app itself sends."""

import sys
from typing import Any

from thawline.fuzz.postgres.server import NO_OWN_DATABASE
from thawline.fuzz.worker.confinement import refusals
from thawline.fuzz.worker.gates.statements import enclosing

_BETWEEN = ("psycopg", "contextlib", __name__, "thawline.fuzz.worker.gates.psycopg")
# A pool checks its connections on threads and tasks of its own.
_OURS = ("thawline.", "langgraph.", "asyncio.", "threading")


def refuse() -> None:
    """An app can borrow the connection of its saver or its Store."""
    frame: Any = sys._getframe(1)
    while frame and frame.f_globals.get("__name__", "").startswith(_BETWEEN):
        frame = frame.f_back
    is_in_saver = enclosing.get()
    if frame and not (is_in_saver or frame.f_globals.get("__name__", "").startswith(_OURS)):
        refusals.refuse("send SQL of its own", NO_OWN_DATABASE)
