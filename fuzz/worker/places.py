"""Where in the graph the running code is."""

from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any

from langgraph.config import get_config

NAMESPACE = "langgraph_checkpoint_ns"

tool_call: ContextVar[str] = ContextVar("thawline_tool_call", default="")
"""The tool that is running, with its arguments. One task may run several at once."""


def _metadata() -> Mapping[str, Any]:
    try:
        return get_config().get("metadata", {})
    except RuntimeError:
        return {}


def current_namespace() -> str:
    """The running task's namespace, which ends in its id. Empty outside a graph."""
    return str(_metadata().get(NAMESPACE, ""))


def current_node() -> tuple[str, int]:
    """Its name and its step."""
    metadata = _metadata()
    return metadata.get("langgraph_node", ""), metadata.get("langgraph_step", 0)


def task_id(namespace: str) -> str:
    return namespace.rpartition(":")[2]
