"""A FastAPI service round the graph, with three versions of its /resume route."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import asyncpg
import redis.asyncio as redis
from fastapi import FastAPI, HTTPException
from graph import Refund, graph
from langchain_core.runnables import RunnableConfig
from langgraph.types import Command
from pydantic import BaseModel


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    async with (
        asyncpg.create_pool(os.environ["DATABASE_URL"], min_size=1) as app.state.database,
        redis.from_url(os.environ["REDIS_URL"]) as app.state.redis,
    ):
        await app.state.database.execute(
            "CREATE TABLE IF NOT EXISTS decisions (thread text PRIMARY KEY)"
        )
        yield


app = FastAPI(lifespan=lifespan)


class Decision(BaseModel):
    answer: str


def on(thread: str) -> RunnableConfig:
    return {"configurable": {"thread_id": thread}}


@app.post("/refunds/{thread}")
async def start(thread: str, refund: dict[str, Any]) -> None:
    await graph.ainvoke(Refund(order=refund["order"], cents=refund["cents"]), on(thread))


@app.post("/bare/{thread}/resume")
async def resume_bare(thread: str, decision: Decision) -> None:
    await graph.ainvoke(Command(resume=decision.answer), on(thread))


@app.post("/locked/{thread}/resume")
async def resume_locked(thread: str, decision: Decision) -> None:
    """One request at a time, for as long as none of them stalls past the lock's time limit."""
    lock = app.state.redis.lock(f"lock:{thread}", timeout=30)
    if not await lock.acquire(blocking=False):
        raise HTTPException(409, "someone else is deciding")
    try:
        await graph.ainvoke(Command(resume=decision.answer), on(thread))
    finally:
        if await lock.owned():
            await lock.release()


@app.post("/right/{thread}/resume")
async def resume_right(thread: str, decision: Decision) -> None:
    """One statement checks and acts, and what it writes never expires."""
    won = await app.state.database.fetchval(
        "INSERT INTO decisions VALUES ($1) ON CONFLICT DO NOTHING RETURNING true", thread
    )
    if not won:
        raise HTTPException(409, "already decided")
    await graph.ainvoke(Command(resume=decision.answer), on(thread))
