"""Finds a tool call in the message that asked for it."""

from collections.abc import Mapping, Sequence
from typing import Any

from thawline.guards._fingerprints import is_tool_call

ToolCall = dict[str, Any]


def sent_tool_call(argument: Any) -> ToolCall | None:
    """The one call that a `Send` carries, in either form that `ToolNode` takes."""
    call = None
    if isinstance(argument, dict) and argument.get("__type") == "tool_call_with_context":
        call = argument.get("tool_call")
    elif isinstance(argument, list) and len(argument) == 1:
        call = argument[0]
    elif is_tool_call(argument):
        call = argument
    return call if is_tool_call(call) else None


def calls_beside(state: Any, tool_call_id: str | None) -> Sequence[ToolCall]:
    """All the calls of the latest message in `state` that has one with this id."""
    fields = state if isinstance(state, Mapping) else getattr(state, "__dict__", {})
    for messages in (state, *fields.values()):
        for message in reversed(messages) if isinstance(messages, list) else ():
            calls = messages if is_tool_call(message) else getattr(message, "tool_calls", None)
            if positions_of(calls or (), tool_call_id):
                return calls or ()
    return ()


def positions_of(calls: Sequence[Any], tool_call_id: str | None) -> list[int]:
    """More than one if the model gave two calls the same id."""
    return [
        position
        for position, call in enumerate(calls)
        if isinstance(call, dict) and call.get("id") == tool_call_id
    ]
