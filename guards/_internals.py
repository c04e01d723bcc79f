"""All that the guards need of LangGraph's private side.

Its callbacks say that a task starts, but not how many `@task` calls its failed attempts made, or
which answers it has been given. The task's config does.
"""

import inspect
from collections.abc import Mapping
from typing import Any

import langgraph.types
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.serde.types import RESUME
from langgraph.errors import EmptyChannelError
from langgraph.pregel._io import map_command
from langgraph.types import Command, Interrupt

NULL_TASK_ID = "00000000-0000-0000-0000-000000000000"
"""Under this id LangGraph stores what a `Command` input writes."""

QUESTION_IDS_DIFFER = hasattr(langgraph.types, "_interrupt_id")
"""On langgraph 1.2, all the questions of one task share an id."""


def question_id(task_namespace: str, answers_before: int) -> str:
    suffix = f"|{answers_before}" if answers_before else ""
    return Interrupt.from_ns(None, task_namespace + suffix).id


def writes_of(command: Command[Any]) -> list[tuple[str, str, Any]]:
    return list(map_command(command))


def belongs_to_a_run(config: RunnableConfig) -> bool:
    """As opposed to `get_state` or `update_state`."""
    return "__pregel_runtime" in config["configurable"]


def belongs_to_a_task(config: RunnableConfig) -> bool:
    return "__pregel_task_id" in config["configurable"]


def answers_used(config: RunnableConfig) -> int:
    """How many calls of `interrupt()` have returned in the task that has this config."""
    scratchpad = config.get("configurable", {}).get("__pregel_scratchpad")
    return min(_count(scratchpad.interrupt_counter), len(scratchpad.resume)) if scratchpad else 0


def pass_over_answers(config: RunnableConfig, count: int) -> None:
    """Use up the task's next answers, as so many calls of `interrupt()` would, but never ask."""
    configurable = config.get("configurable", {})
    scratchpad = configurable.get("__pregel_scratchpad")
    if scratchpad is None:
        return
    for _ in range(count):
        if _count(scratchpad.interrupt_counter) >= len(scratchpad.resume):
            if (answer := scratchpad.get_null_resume(True)) is None:
                return
            scratchpad.resume.append(answer)
        scratchpad.interrupt_counter()
        configurable["__pregel_send"]([(RESUME, scratchpad.resume)])


def _count(counter: Any) -> int:
    """To call one of LangGraph's counters would advance it."""
    advance = counter._counter
    return int(repr(advance.__self__).removeprefix("count(")[:-1]) if advance else 0


class RunningTask:
    """What a task's config says of it, as it runs."""

    def __init__(self, configurable: Mapping[str, Any]) -> None:
        self.checkpoint_ids: Mapping[str, str] = configurable["checkpoint_map"]
        """By namespace: what this task and each ancestor started from."""
        self._scratchpad = configurable["__pregel_scratchpad"]
        _, self._channels, _, self._output = configurable["__pregel_read"].args

    @classmethod
    def starting(cls, namespace: str) -> "RunningTask":
        """Call from the task's `on_chain_start`, which has the task's own code on its stack."""
        frame = inspect.currentframe()
        while frame := frame and frame.f_back:
            config = frame.f_locals.get("config") if "config" in frame.f_code.co_varnames else None
            configurable = config.get("configurable", {}) if isinstance(config, dict) else {}
            if configurable.get("checkpoint_ns") == namespace:
                return cls(configurable)
        raise RuntimeError("the guards do not support this version of LangGraph: upgrade thawline")

    @property
    def calls_made(self) -> int:
        """Its `@task` calls, over all attempts."""
        return _count(self._scratchpad.call_counter)

    @property
    def answers(self) -> list[Any]:
        return list(self._scratchpad.resume)

    @property
    def writes(self) -> list[tuple[str, Any]]:
        return list(self._output.writes)

    def state(self) -> dict[str, Any]:
        """Its graph's channels, as they stand for the whole superstep."""
        values = {}
        for name, channel in self._channels.items():
            try:
                values[name] = channel.get()
            except EmptyChannelError:
                continue
        return values
