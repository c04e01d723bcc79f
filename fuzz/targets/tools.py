"""Counts each run of a LangChain tool as an effect."""

from collections.abc import Collection
from functools import wraps
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool
from langchain_core.utils.pydantic import get_fields

from thawline.fuzz.worker.world import aperform, key_argument, perform


def install(read_only: Collection[str]) -> None:
    run, arun = BaseTool.run, BaseTool.arun

    @wraps(run)
    def gated(tool: BaseTool, tool_input: Any, *args: Any, **kwargs: Any) -> Any:
        def body() -> Any:
            return run(tool, tool_input, *args, **kwargs)

        if tool.name in read_only:
            return body()
        arguments, key = key_argument(tool.name, _arguments(tool, tool_input))
        return _as_message(perform(tool.name, arguments, body, key, once_done=True), tool, kwargs)

    @wraps(arun)
    async def agated(tool: BaseTool, tool_input: Any, *args: Any, **kwargs: Any) -> Any:
        async def body() -> Any:
            return await arun(tool, tool_input, *args, **kwargs)

        if tool.name in read_only:
            return await body()
        arguments, key = key_argument(tool.name, _arguments(tool, tool_input))
        result = await aperform(tool.name, arguments, body, key, once_done=True)
        return _as_message(result, tool, kwargs)

    for name, replacement in (("run", gated), ("arun", agated)):
        setattr(BaseTool, name, replacement)


def _arguments(tool: BaseTool, tool_input: Any) -> dict[str, Any]:
    """Those that the model chose, without the state and runtime that LangGraph injects."""
    if not isinstance(tool_input, dict):
        return {"input": tool_input}
    schema: Any = tool.tool_call_schema
    chosen = schema.get("properties", {}) if isinstance(schema, dict) else get_fields(schema)
    return {name: value for name, value in tool_input.items() if name in chosen}


def _as_message(result: Any, tool: BaseTool, kwargs: dict[str, Any]) -> Any:
    """A guard that skips the tool has no result, yet the tool call needs its message."""
    if result is None and (call_id := kwargs.get("tool_call_id")):
        return ToolMessage("", tool_call_id=call_id, name=tool.name)
    return result
