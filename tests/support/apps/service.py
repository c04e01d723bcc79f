"""The graph of doors.py behind an ASGI app, which also has a little of LangGraph's server API."""

from contextlib import asynccontextmanager

from doors import graph
from fastapi import BackgroundTasks, FastAPI, HTTPException, Request
from langgraph.types import Command

import thawline


@asynccontextmanager
async def lifespan(app):
    yield {"graph": graph}


app = FastAPI(lifespan=lifespan)


def on(thread):
    return {"configurable": {"thread_id": thread}}


@app.post("/threads")
async def make_thread():
    return {}


@app.post("/assistants/search")
async def assistants():
    return [{"graph_id": "shop"}]


@app.post("/threads/{thread}/runs/wait")
async def run(thread: str, body: dict, request: Request):
    await request.state.graph.ainvoke(body.get("input") or Command(**body["command"]), on(thread))


@app.post("/later/{thread}")
def later(thread: str, answer: str, tasks: BackgroundTasks):
    tasks.add_task(graph.invoke, Command(resume=answer), on(thread))


@app.post("/fragile/{thread}")
async def fragile(thread: str, answer: str):
    try:
        if (await graph.aget_state(on(thread))).interrupts:
            return await graph.ainvoke(Command(resume=answer), on(thread))
    except ConnectionError:
        pass
    raise HTTPException(500, "nothing to resume")


def through(route):
    return thawline.Handlers(
        app=app,
        invoke=lambda client, thread_id, input: client.post(
            f"/threads/{thread_id}/runs/wait", json={"input": input}
        ),
        resume=lambda client, thread_id, answer: client.post(
            f"/{route}/{thread_id}", params={"answer": answer}
        ),
    )


in_background, raises_500, mistyped = map(through, ("later", "fragile", "nowhere"))
