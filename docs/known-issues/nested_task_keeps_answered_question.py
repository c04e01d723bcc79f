"""A `@task` inside a `@task` asks twice, and the worker dies once the first answer is saved.

The tasks above it still list the first question. An answer to that, by its id, goes to the second.

Affects langgraph 1.2.11 and 1.3.6. Usage: python nested_task_keeps_answered_question.py DSN
"""

import sys
import uuid
from typing import TypedDict

from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.func import task
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt


class State(TypedDict):
    answers: list[str]


class Dies(PostgresSaver):
    """Once armed, it stores the inner task's answer, and nothing that would come after that."""

    is_armed = False

    def put_writes(self, config, writes, task_id, task_path=""):
        if not Dies.is_armed or any(channel == "__resume__" for channel, _ in writes):
            super().put_writes(config, writes, task_id, task_path)


@task
def ask():
    return [interrupt("Close the account?"), interrupt("Erase the backups?")]


@task
def review():
    return ask().result()


builder = StateGraph(State).add_node("node", lambda state: {"answers": review().result()})

with Dies.from_conn_string(sys.argv[1]) as saver:
    saver.setup()
    config = {"configurable": {"thread_id": str(uuid.uuid4())}}
    graph = builder.add_edge(START, "node").compile(saver)
    first = graph.invoke({"answers": []}, config)["__interrupt__"][0]
    Dies.is_armed = True
    graph.invoke(Command(resume={first.id: "yes"}), config)
    Dies.is_armed = False
    listed = graph.get_state(config).interrupts[0]
    answers = graph.invoke(Command(resume={listed.id: "yes"}), config)["answers"]

is_misrouted = listed.value == first.value and len(answers) == 2
print(
    f"BUG: {listed.value!r} is listed again, and its answer erases the backups"
    if is_misrouted
    else "ok"
)
