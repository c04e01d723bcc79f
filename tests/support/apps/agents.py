"""Agents as their libraries build them."""

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import interrupt


class Scripted(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


def calling(*calls):
    replies = [
        AIMessage("", tool_calls=[{"name": name, "args": args, "id": f"call{number}"}])
        for number, (name, args) in enumerate(calls)
    ]
    return Scripted(messages=iter([*replies, "All done."]))


@tool
def look_up(name: str) -> str:
    """Find a mailbox."""
    return f"{name} is idle"


@tool
def close_mailbox(name: str) -> str:
    """Close a mailbox."""
    return f"closed {name}"


@tool
def ask_then_close(name: str) -> str:
    """Close a mailbox if a person agrees."""
    return f"closed {name}" if interrupt(f"Close {name}?") == "yes" else "kept"


def reviewed(model):
    review = HumanInTheLoopMiddleware(interrupt_on={"close_mailbox": True})
    return create_agent(model, tools=[look_up, close_mailbox], middleware=[review])


def one_closing():
    return reviewed(calling(("look_up", {"name": "old"}), ("close_mailbox", {"name": "old"})))


def two_closings():
    return reviewed(calling(*(("close_mailbox", {"name": name}) for name in ("old", "boss"))))


def with_provider():
    from langchain_anthropic import ChatAnthropic

    return reviewed(ChatAnthropic(model="any"))


def asking_tool():
    model = calling(("ask_then_close", {"name": "old"}))
    graph = StateGraph(MessagesState).add_node("tools", ToolNode([ask_then_close]))
    graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_edge(START, "model").add_edge("tools", "model")
    return graph.add_conditional_edges("model", tools_condition)


def deep():
    from deepagents import create_deep_agent

    model = calling(("close_mailbox", {"name": "old"}))
    return create_deep_agent(model, [close_mailbox], interrupt_on={"close_mailbox": True})
