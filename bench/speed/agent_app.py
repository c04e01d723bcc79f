"""What users have: a `create_agent` agent with a chat model, and one tool that needs approval."""

import os
import time

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_openai import ChatOpenAI

# Stands for heavy imports. A worker's sleep would take no real time.
_until = time.process_time() + float(os.environ.get("IMPORT_SECONDS", "0"))
while time.process_time() < _until:
    pass


def refund(order: str) -> str:
    """Refund an order."""
    return "refunded"


graph = create_agent(
    ChatOpenAI(model="any", api_key="none"),
    [refund],
    middleware=[HumanInTheLoopMiddleware({"refund": True})],
)
