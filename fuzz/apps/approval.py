"""An agent whose tool asks for approval before it deletes a record."""

from typing import Any

from langchain_core.messages import AIMessage, ToolCall, ToolMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.pregel import Pregel
from langgraph.types import Checkpointer, interrupt

from thawline.fuzz.worker.gates.effects import aperform, perform


def agent(state: MessagesState) -> MessagesState:
    call = ToolCall(name="delete_record", args={"record_id": 42}, id="call-1")
    return {"messages": [AIMessage("", tool_calls=[call])]}


async def async_agent(state: MessagesState) -> MessagesState:
    return agent(state)


def delete_record(state: MessagesState) -> MessagesState:
    call = requested_call(state)
    if not is_approved(call):
        return tool_result(call, "kept")
    perform("delete_record", call["args"])
    return tool_result(call, "deleted")


async def async_delete_record(state: MessagesState) -> MessagesState:
    call = requested_call(state)
    if not is_approved(call):
        return tool_result(call, "kept")
    await aperform("delete_record", call["args"])
    return tool_result(call, "deleted")


def requested_call(state: MessagesState) -> ToolCall:
    request = state["messages"][-1]
    assert isinstance(request, AIMessage)
    return request.tool_calls[0]


def is_approved(call: ToolCall) -> bool:
    return bool(interrupt(f"Delete record {call['args']['record_id']}?") == "yes")


def tool_result(call: ToolCall, content: str) -> MessagesState:
    return {"messages": [ToolMessage(content, tool_call_id=call["id"])]}


def build(checkpointer: Checkpointer, use_async: bool) -> Pregel[Any, Any, Any, Any]:
    graph = StateGraph(MessagesState)
    graph.add_node("agent", async_agent if use_async else agent)
    graph.add_node("tools", async_delete_record if use_async else delete_record)
    graph.add_edge(START, "agent")
    graph.add_edge("agent", "tools")
    return graph.compile(checkpointer)
