"""When two `@task`s ask at once, the caller is shown only one of the questions.

LangGraph holds both as pending, so it refuses a bare answer to the only question that it showed.

Affects langgraph 1.2.11 and 1.3.6. Usage: python parallel_tasks_hide_question.py DSN
"""

import sys
import uuid

from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.func import entrypoint, task
from langgraph.types import Command, interrupt


@task
def ask(question: str) -> str:
    return interrupt(question)


def ask_both(order: str) -> list[str]:
    futures = [ask("Approve a?"), ask("Approve b?")]
    return [future.result() for future in futures]


with PostgresSaver.from_conn_string(sys.argv[1]) as saver:
    saver.setup()
    config = {"configurable": {"thread_id": str(uuid.uuid4())}}
    graph = entrypoint(saver)(ask_both)
    shown = [each.value for each in graph.invoke("order", config)["__interrupt__"]]
    try:
        if len(shown) == 1:
            graph.invoke(Command(resume="yes"), config)
        print("ok")
    except RuntimeError as refusal:
        print(f"BUG: only {shown} was shown, yet: {refusal}")
