"""A refund that a person approves. Nothing here knows about thawline."""

from typing import Any, TypedDict

import httpx
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt


class Refund(TypedDict, total=False):
    order: str
    cents: int
    status: str


def send_money(order: str, cents: int) -> None:
    url = "https://payments.example/refunds"
    httpx.post(url, json={"order": order, "cents": cents}).raise_for_status()


def review(refund: Refund) -> Refund:
    approved = interrupt(f"Refund {refund['cents']} cents on {refund['order']}?") == "yes"
    return {"status": "approved" if approved else "declined"}


def pay(refund: Refund) -> Refund:
    if refund["status"] != "approved":
        return {}
    send_money(refund["order"], refund["cents"])
    return {"status": "paid"}


builder: StateGraph[Any] = StateGraph(Refund).add_sequence([review, pay]).add_edge(START, "review")
graph = builder.compile()
