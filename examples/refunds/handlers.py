"""Tells thawline how to call the service. The requests stay inside the process."""

from typing import Any

from fastapi.testclient import TestClient
from service import app, create_tables

import thawline

client = TestClient(app)


def through(route: str) -> thawline.Handlers:
    def invoke(thread_id: str, input: Any) -> Any:
        return client.post(f"/refunds/{thread_id}", json=input)

    def resume(thread_id: str, answer: str) -> Any:
        return client.post(f"/{route}/{thread_id}/resume", json={"answer": answer})

    return thawline.Handlers(
        invoke=invoke,
        resume=resume,
        setup=create_tables,
        is_refusal=lambda response: response.status_code == 409,
    )


bare = through("bare")
racy = through("racy")
right = through("right")
