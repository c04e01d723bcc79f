"""The app whose cases, report and baseline in this folder were written by commit d2dbdcb.

Do not rewrite those files: they stand for what users have stored. That stand-in model called the
last three tools, the first of them with arguments that its schema forbids.
"""

from typing import Annotated

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_anthropic import ChatAnthropic
from langchain_core.tools import tool
from pydantic import Field


@tool
def open_ticket(title: str) -> str:
    """Open a ticket."""
    return "opened"


@tool
def find_order(code: Annotated[str, Field(pattern=r"^[A-Z]\d$")]) -> str:
    """Find an order."""
    return "found"


@tool
def refund(cents: int) -> str:
    """Send money back."""
    return "refunded"


@tool
def close_ticket(number: int) -> str:
    """Close a ticket."""
    return "closed"


agent = create_agent(
    ChatAnthropic(model="any"),
    [open_ticket, find_order, refund, close_ticket],
    middleware=[HumanInTheLoopMiddleware({"refund": True})],
)
