"""Tells thawline how to call the service. The requests stay inside the process."""

from typing import Any

import httpx
from service import app

import thawline


def through(route: str) -> thawline.Handlers:
    async def invoke(client: httpx.AsyncClient, thread_id: str, input: Any) -> None:
        await client.post(f"/refunds/{thread_id}", json=input)

    async def resume(client: httpx.AsyncClient, thread_id: str, answer: str) -> None:
        await client.post(f"/{route}/{thread_id}/resume", json={"answer": answer})

    return thawline.Handlers(app=app, invoke=invoke, resume=resume)


bare = through("bare")
locked = through("locked")
right = through("right")
