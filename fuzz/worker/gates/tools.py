"""Counts each run of a LangChain tool as an effect."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool
from langchain_core.utils.pydantic import get_fields
from langgraph.errors import GraphBubbleUp, GraphInterrupt
from langgraph.types import Command

from thawline.fuzz.worker.calls import gated_call, reports
from thawline.fuzz.worker.gates import commands, http
from thawline.fuzz.worker.gates.effects import aperform, key_argument, perform, running_tool
from thawline.fuzz.worker.importing import cut_short, explain
from thawline.fuzz.worker.places import current_namespace, tool_call
from thawline.fuzz.worker.to_json import fingerprint
from thawline.models.tools import ToolLeft

names: set[str] = set()
"""Of every tool that has been made, and has a body."""


def install(read_only: Collection[str]) -> None:
    run, arun, init = BaseTool.run, BaseTool.arun, BaseTool.__init__

    def only_reads(tool: BaseTool) -> bool:
        return (
            tool.name in read_only
            or isinstance(getattr(tool, "func", None), type)
            or bool((tool.metadata or {}).get("readOnlyHint"))
        )

    @wraps(init)
    def noting(tool: BaseTool, *args: Any, **kwargs: Any) -> None:
        init(tool, *args, **kwargs)
        body = getattr(tool, "func", True) or getattr(tool, "coroutine", None)
        if body and not isinstance(body, type):  # A class is a mere schema.
            names.add(tool.name)

    @wraps(run)
    def gated(tool: BaseTool, tool_input: Any, *args: Any, **kwargs: Any) -> Any:
        def body() -> Any:
            with _running(tool, tool_input):
                return _reported(tool, run(tool, tool_input, *args, **kwargs))

        if only_reads(tool):
            with _only_reading():
                return body()
        arguments, key = key_argument(tool.name, _arguments(tool, tool_input))
        return _as_message(perform(tool.name, arguments, body, key, is_tool=True), tool, kwargs)

    @wraps(arun)
    async def agated(tool: BaseTool, tool_input: Any, *args: Any, **kwargs: Any) -> Any:
        async def body() -> Any:
            with _running(tool, tool_input):
                return _reported(tool, await arun(tool, tool_input, *args, **kwargs))

        if only_reads(tool):
            with _only_reading():
                return await body()
        arguments, key = key_argument(tool.name, _arguments(tool, tool_input))
        result = await aperform(tool.name, arguments, body, key, is_tool=True)
        return _as_message(result, tool, kwargs)

    for name, replacement in (("run", gated), ("arun", agated), ("__init__", noting)):
        setattr(BaseTool, name, replacement)


@contextmanager
def _only_reading() -> Iterator[None]:
    token = http.only_reads.set(True)
    try:
        yield
    finally:
        http.only_reads.reset(token)


@contextmanager
def _running(tool: BaseTool, tool_input: Any) -> Iterator[None]:
    token = tool_call.set(f"{tool.name} {fingerprint(_arguments(tool, tool_input)):x}")
    try:
        yield
    except GraphBubbleUp as signal:
        _report(ToolLeft(tool.name, "asked" if isinstance(signal, GraphInterrupt) else "returned"))
        raise
    except Exception as error:
        _report(
            ToolLeft(
                tool.name,
                "raised",
                f"{type(error).__name__}: {explain(error)}",
            )
        )
        raise
    finally:
        tool_call.reset(token)


def _reported(tool: BaseTool, result: Any) -> Any:
    """A tool may have LangChain turn its error into a message."""
    if isinstance(result, Command) and result.goto and (attempt := running_tool()):
        attempt.is_handoff = True
    if isinstance(result, Command) and result.graph and (call := gated_call()):
        commands.report_to_parent(call, current_namespace(), result, tool.name)
    if not (isinstance(result, ToolMessage) and result.status == "error"):
        _report(ToolLeft(tool.name, "returned"))
    elif tool.handle_tool_error or tool.handle_validation_error:
        _report(ToolLeft(tool.name, "raised", f"an error: {result.content}"))
    else:
        _report(ToolLeft(tool.name, "returned", cut_short(result.text, 120) or "an error"))
    return result


def _report(left: ToolLeft) -> None:
    if call := gated_call():
        reports.append(left)
        if left.how == "raised":
            http.note_failure(call, f"the tool {left.name} raised {left.error}")
        call.unanswered = ""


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
