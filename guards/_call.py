"""One guarded call, and how its saver calls and effects find it again."""

from dataclasses import dataclass, field
from typing import Any, cast
from uuid import uuid4

from langchain_core.runnables import RunnableConfig

# LangGraph hands the config to each saver call and node, even where context variables are lost.
# The underscores keep the key out of checkpoint metadata and traces.
CALL_KEY = "__thawline_call"

_COORDINATES = ("checkpoint_id", "checkpoint_ns", "checkpoint_map")


@dataclass(eq=False)
class Call:
    graph: Any
    input: Any
    config: RunnableConfig
    options: dict[str, Any]
    write_lock: Any
    is_edit: bool = False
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
        kept = {key: value for key, value in configurable.items() if key not in _COORDINATES}
        return {**self.config, "configurable": {**kept, "thread_id": self.thread_id}}

    @property
    def is_continue(self) -> bool:
        """Whether it carries on from the tip, as opposed to travelling back in time."""
        addressed = self.config["configurable"].get("checkpoint_id")
        return self.input is None and not self.is_edit and not addressed


def thread_of(config: RunnableConfig) -> str:
    thread_id = config.get("configurable", {}).get("thread_id")
    if thread_id is None:
        raise ValueError("a guarded call needs config['configurable']['thread_id']")
    return str(thread_id)


def namespace_of(config: RunnableConfig) -> str:
    return cast(str, config["configurable"].get("checkpoint_ns", ""))


def with_configurable(config: RunnableConfig, **values: Any) -> RunnableConfig:
    return {**config, "configurable": {**config.get("configurable", {}), **values}}
