"""Looks for the double deletion with frontrun. Runs in an environment without thawline.

    python under_frontrun.py DSN MODE SEED SECONDS

It prints the seconds to the first duplicate, or null, and the schedules tried, as JSON.
"""

import json
import os
import sys
import tempfile
import time
import uuid
from functools import cache
from pathlib import Path

import frontrun
import psycopg
import small_app
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.types import Command

MODES = {
    "dpor": {"reproduce_on_failure": 0},
    "random": {"strategy": "random", "reproduce_on_failure": 0},
    "process": {"execution": "process", "reuse_workers": True},
}


def _graph(dsn: str):
    connection = psycopg.connect(
        dsn, autocommit=True, prepare_threshold=0, row_factory=psycopg.rows.dict_row
    )
    return small_app.build(PostgresSaver(connection))


_kept_graph = cache(lambda dsn, caller: _graph(dsn))


def _resume(state: tuple[str, str, str], caller: int) -> None:
    dsn, thread, ledger = state

    def note(record_id: int) -> None:  # In a file, since a caller may be another process.
        descriptor = os.open(ledger, os.O_WRONLY | os.O_APPEND)
        os.write(descriptor, b".")
        os.close(descriptor)

    small_app.delete_record = note
    _kept_graph(dsn, caller).invoke(Command(resume="yes"), {"configurable": {"thread_id": thread}})


def first(state: tuple[str, str, str]) -> None:
    _resume(state, 1)


def second(state: tuple[str, str, str]) -> None:
    _resume(state, 2)


def main(dsn: str, mode: str, seed: int, seconds: float, ledger: Path) -> None:
    graph, schedules, duplicates = _graph(dsn), [], []
    graph.checkpointer.setup()

    def setup() -> tuple[str, str, str]:
        ledger.write_text("")
        thread = str(uuid.uuid4())
        graph.invoke(small_app.INPUT, {"configurable": {"thread_id": thread}})
        return dsn, thread, str(ledger)

    def at_most_once(state: tuple[str, str, str]) -> bool:
        schedules.append(state)
        if ledger.stat().st_size > 1:
            duplicates.append(time.monotonic() - began)
        return not duplicates

    options = MODES[mode] | ({"seed": seed} if mode == "random" else {})
    began = time.monotonic()
    frontrun.explore(setup, [first, second], at_most_once, total_timeout=seconds, **options)
    spent = time.monotonic() - began
    result = {"first": next(iter(duplicates), None), "schedules": len(schedules), "seconds": spent}
    print(json.dumps(result), flush=True)


if __name__ == "__main__":
    import under_frontrun  # By name, so that frontrun's worker processes can import the callers.

    with tempfile.NamedTemporaryFile() as file:
        dsn, mode, seed, seconds = sys.argv[1:]
        under_frontrun.main(dsn, mode, int(seed), float(seconds), Path(file.name))
