"""A retry runs the finished `@task`s of its node or entrypoint again.

A task is known by the number of calls that its parent made before it, and a retry does not reset
that count. A question in such a task is asked again, although it was answered.

Affects langgraph 1.2.11 and 1.3.6. Usage: python retry_repeats_tasks.py DSN
"""

import sys
import uuid

from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.func import entrypoint, task
from langgraph.types import RetryPolicy

charges = []
attempts = []


@task
def charge() -> None:
    charges.append("charged")


def checkout(order: str) -> None:
    charge().result()
    attempts.append(order)
    if len(attempts) == 1:
        raise ConnectionError


with PostgresSaver.from_conn_string(sys.argv[1]) as saver:
    saver.setup()
    config = {"configurable": {"thread_id": str(uuid.uuid4())}}
    entrypoint(saver, retry_policy=RetryPolicy(initial_interval=0))(checkout).invoke(
        "order", config
    )

print("ok" if len(charges) == 1 else f"BUG: the task ran {len(charges)} times")
