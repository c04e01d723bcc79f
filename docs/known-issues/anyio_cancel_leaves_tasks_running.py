"""A call that is cancelled through an AnyIO scope ends, and a subgraph of it goes on.

Starlette cancels so when a client disconnects. The scope cancels each later `await` too, and with
it LangGraph's own clean-up. `Task.cancel()` does not show it.

Affects langgraph 1.2.11 and 1.3.6. Usage: python anyio_cancel_leaves_tasks_running.py DSN
"""

import asyncio
import sys
import uuid
from typing import TypedDict

import anyio
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.graph import START, StateGraph


class State(TypedDict):
    topic: str


async def main():
    waiting, may_go_on, has_run = asyncio.Event(), asyncio.Event(), asyncio.Event()

    async def wait(state):
        waiting.set()
        await may_go_on.wait()

    async def act(state):
        has_run.set()

    inner = StateGraph(State).add_sequence([wait, act]).add_edge(START, "wait").compile()
    outer = StateGraph(State).add_node("inner", inner).add_node("beside", wait)
    outer.add_edge(START, "inner").add_edge(START, "beside")
    async with AsyncPostgresSaver.from_conn_string(sys.argv[1]) as saver:
        await saver.setup()
        config = {"configurable": {"thread_id": str(uuid.uuid4())}}
        async with anyio.create_task_group() as group:
            group.start_soon(outer.compile(saver).ainvoke, {"topic": "tea"}, config)
            await waiting.wait()
            await anyio.wait_all_tasks_blocked()
            group.cancel_scope.cancel()
        may_go_on.set()
        if left := asyncio.all_tasks() - {asyncio.current_task()}:
            await asyncio.wait(left, timeout=10)
    print("BUG: a node began after the cancelled call had ended" if has_run.is_set() else "ok")


asyncio.run(main())
