"""One guarded call, and how its saver calls and effects find it again."""

from dataclasses import dataclass, field
from typing import Any, cast
from uuid import uuid4

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple

# LangGraph hands the config to each saver call and node, even where context variables are lost.
# The underscores keep the key out of checkpoint metadata and traces.
CALL_KEY = "__thawline_call"

COORDINATES = ("checkpoint_id", "checkpoint_ns", "checkpoint_map")


@dataclass(eq=False)
class Call:
    graph: Any
    input: Any
    config: RunnableConfig
    options: dict[str, Any]
    write_lock: Any
    is_edit: bool = False
    request_id: str | None = None
    caller: str | None = None
    as_approver: bool = False
    input_hash: str | None = None
    """Of the input as it was sent, where a guard needs it."""
    is_replay: bool = False
    """It repeats a request, and `graph` is a stand-in that only gives the reply."""
    awaits_reader: bool = False
    """It is a stream, and stands still until its next chunk is asked for."""
    chunks_read: int = 0
    checked_tip: CheckpointTuple | None = None
    """What its answers were checked against. Under a lease, the run need not load it again."""
    token: str = field(default_factory=lambda: uuid4().hex)
    failure: Exception | None = None
    """The first of its saver calls that failed."""

    @property
    def thread_id(self) -> str:
        return thread_of(self.config)

    @property
    def tip_config(self) -> RunnableConfig:
        """The caller's config, addressed to no checkpoint in particular."""
        configurable = self.config["configurable"]
        kept = {key: value for key, value in configurable.items() if key not in COORDINATES}
        return {**self.config, "configurable": {**kept, "thread_id": self.thread_id}}

    @property
    def is_at_tip(self) -> bool:
        """As opposed to travelling back in time."""
        return not self.config["configurable"].get("checkpoint_id")

    @property
    def is_continue(self) -> bool:
        return self.input is None and not self.is_edit and self.is_at_tip


def thread_of(config: RunnableConfig) -> str:
    thread_id = config.get("configurable", {}).get("thread_id")
    if thread_id is None:
        raise ValueError("a guarded call needs config['configurable']['thread_id']")
    return str(thread_id)


def namespace_of(config: RunnableConfig) -> str:
    return cast(str, config["configurable"].get("checkpoint_ns", ""))


def with_configurable(config: RunnableConfig, **values: Any) -> RunnableConfig:
    return {**config, "configurable": {**config.get("configurable", {}), **values}}
