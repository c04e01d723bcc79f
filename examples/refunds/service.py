"""A FastAPI service round the graph, with three versions of its /resume route."""

import os
from typing import Any

import psycopg
from fastapi import FastAPI, HTTPException
from graph import Refund, graph
from langchain_core.runnables import RunnableConfig
from langgraph.types import Command
from pydantic import BaseModel

app = FastAPI()


class Decision(BaseModel):
    answer: str


def connect() -> psycopg.Connection[Any]:
    return psycopg.connect(os.environ["DATABASE_URL"], autocommit=True)


def create_tables() -> None:
    with connect() as database:
        database.execute("CREATE TABLE IF NOT EXISTS reviews (thread text PRIMARY KEY, state text)")


def on(thread: str) -> RunnableConfig:
    return {"configurable": {"thread_id": thread}}


@app.post("/refunds/{thread}")
def start(thread: str, refund: dict[str, Any]) -> None:
    graph.invoke(Refund(order=refund["order"], cents=refund["cents"]), on(thread))
    with connect() as database:
        database.execute("INSERT INTO reviews VALUES (%s, 'open') ON CONFLICT DO NOTHING", [thread])


@app.post("/bare/{thread}/resume")
def resume_bare(thread: str, decision: Decision) -> None:
    graph.invoke(Command(resume=decision.answer), on(thread))


@app.post("/racy/{thread}/resume")
def resume_racy(thread: str, decision: Decision) -> None:
    """Checks, then acts: a second request can come between the two statements."""
    with connect() as database:
        row = database.execute("SELECT state FROM reviews WHERE thread = %s", [thread]).fetchone()
        if row != ("open",):
            raise HTTPException(409, "already decided")
        database.execute("UPDATE reviews SET state = 'decided' WHERE thread = %s", [thread])
    graph.invoke(Command(resume=decision.answer), on(thread))


@app.post("/right/{thread}/resume")
def resume_right(thread: str, decision: Decision) -> None:
    """One statement checks and acts, so only one request can win."""
    with connect() as database:
        won = database.execute(
            "UPDATE reviews SET state = 'decided' WHERE thread = %s AND state = 'open'", [thread]
        ).rowcount
    if not won:
        raise HTTPException(409, "already decided")
    graph.invoke(Command(resume=decision.answer), on(thread))
