"""Approvals whose first call leaves something outside the thread's rows."""

import os
import tempfile
from contextvars import ContextVar
from pathlib import Path
from typing import TypedDict

import psycopg
from langgraph.config import get_config
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt

drafts = []
connections = []
notes = ContextVar("notes", default=[])  # noqa: B039


class State(TypedDict, total=False):
    topic: str
    decision: str


def _approval(remember):
    def draft(state):
        remember()
        return {}

    def ask(state):
        return {"decision": interrupt("Publish?")}

    return StateGraph(State).add_sequence([draft, ask]).add_edge(START, "draft")


def _counter():
    count = 0

    def bump():
        nonlocal count
        count += 1

    return bump


class _Desk:
    def stamp(self):
        self.last = object()


def _write_file():
    Path(os.environ.get("THAWLINE_SCRATCH", tempfile.gettempdir()), "draft").write_text("x")


def _take_lock():
    connections[0].execute("SELECT pg_advisory_lock_shared(1)")


nothing = _approval(lambda: None)
in_a_global = _approval(lambda: drafts.append("x"))
in_a_default = _approval(lambda: notes.get().append("x"))
in_a_closure = _approval(_counter())
in_an_object = _approval(_Desk().stamp)
in_a_file = _approval(_write_file)


def in_a_session(checkpointer):
    connections.append(psycopg.connect(os.environ["DATABASE_URL"], autocommit=True))
    return _approval(_take_lock).compile(checkpointer)


def _execute(statement, *values):
    with psycopg.connect(os.environ["DATABASE_URL"], autocommit=True) as connection:
        connection.execute(statement, values or None)


def in_a_bucket(checkpointer):
    """Thread ids end in a count, so three in a row share a bucket."""

    def file_away():
        count = int(get_config()["configurable"]["thread_id"][-6:])
        _execute("INSERT INTO buckets VALUES (%s)", count // 3)

    _execute("CREATE TABLE IF NOT EXISTS buckets (number int)")
    return _approval(file_away).compile(checkpointer)


def in_tables_that_refer_to_each_other(checkpointer):
    def add(number):
        _execute(
            "WITH page AS (INSERT INTO pages VALUES (%s, %s) ON CONFLICT DO NOTHING)"
            " INSERT INTO revisions VALUES (%s, %s) ON CONFLICT DO NOTHING",
            *[number] * 4,
        )

    _execute("""
        CREATE TABLE IF NOT EXISTS pages (id int PRIMARY KEY, latest int);
        CREATE TABLE IF NOT EXISTS revisions (id int PRIMARY KEY, page int REFERENCES pages);
        ALTER TABLE pages DROP CONSTRAINT IF EXISTS latest,
            ADD CONSTRAINT latest FOREIGN KEY (latest) REFERENCES revisions
    """)
    add(1)
    return _approval(lambda: add(2)).compile(checkpointer)
