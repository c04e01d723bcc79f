"""A retry asks again a question that the failed attempt had an answer to.

Affects langgraph 1.2.11, not 1.3.6. Usage: python retry_forgets_answer.py DSN
"""

import sys
import uuid

from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.func import entrypoint
from langgraph.types import Command, RetryPolicy, interrupt

attempts = []


def approve(order: str) -> str:
    answer = interrupt("Approve?")
    attempts.append(answer)
    if len(attempts) == 1:
        raise ConnectionError
    return answer


with PostgresSaver.from_conn_string(sys.argv[1]) as saver:
    saver.setup()
    config = {"configurable": {"thread_id": str(uuid.uuid4())}}
    graph = entrypoint(saver, retry_policy=RetryPolicy(initial_interval=0))(approve)
    graph.invoke("order", config)
    result = graph.invoke(Command(resume="yes"), config)

print("ok" if result == "yes" else f"BUG: the resume returned {result}")
