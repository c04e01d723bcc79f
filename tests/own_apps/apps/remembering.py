"""Approvals whose first call leaves something outside the thread's rows."""

import os
import tempfile
from pathlib import Path
from typing import TypedDict

import psycopg
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt

drafts = []
connections = []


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
in_a_closure = _approval(_counter())
in_an_object = _approval(_Desk().stamp)
in_a_file = _approval(_write_file)


def in_a_session(checkpointer):
    connections.append(psycopg.connect(os.environ["DATABASE_URL"], autocommit=True))
    return _approval(_take_lock).compile(checkpointer)
