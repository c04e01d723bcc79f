"""What a worker asks of a guard. The base class is the guard `none`."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Literal

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.types import Command, Interrupt

Saver = BaseCheckpointSaver[Any]


@dataclass(frozen=True)
class Request:
    """One call that drives a thread."""

    kind: Literal["invoke", "resume", "continue"]
    config: RunnableConfig
    options: dict[str, Any]
    """Keyword arguments for `graph.invoke`, such as `durability` and `context`."""
    input: Any = None
    answers: tuple[tuple[Interrupt, Any], ...] = ()
    """Each question as its caller saw it, with the answer."""
    by_id: bool = True
    request_id: str | None = None
    """An input that comes more than once has the same one each time."""

    def graph_input(self) -> Any:
        """What an unguarded caller hands to `graph.invoke`."""
        if self.kind != "resume":
            return self.input
        if self.by_id:
            return Command(resume={question.id: answer for question, answer in self.answers})
        return Command(resume=self.answers[0][1])


class Guarding:
    """One per worker process. Built anew, after `close`, when the worker loses its connections.

    A worker uses either the sync methods or the async ones, but for `effect`: the sync nodes of
    an async graph call it from a thread. A refusal is a `NotAccepted` or an `OutcomeUnknown`.
    """

    takes_request_id = False

    def __init__(self, dsn: str, connect_options: dict[str, Any]) -> None:
        self.dsn = dsn
        self.connect_options = connect_options
        """Keyword arguments for `psycopg.connect`, as `PostgresSaver` wants them."""

    def setup(self) -> None:
        """Create tables. Called once for the database, before any call."""

    def open(self, saver: Saver) -> Saver:
        """Connect, and give the saver that the graph is compiled with."""
        return saver

    async def aopen(self, saver: Saver) -> Saver:
        return saver

    def close(self) -> None:
        """Drop all connections, which may be broken."""

    async def aclose(self) -> None:
        self.close()

    def call(self, graph: Any, request: Request) -> Any:
        return graph.invoke(request.graph_input(), request.config, **request.options)

    async def acall(self, graph: Any, request: Request) -> Any:
        return await graph.ainvoke(request.graph_input(), request.config, **request.options)

    def update(self, graph: Any, config: RunnableConfig, values: Any) -> Any:
        return graph.update_state(config, values)

    async def aupdate(self, graph: Any, config: RunnableConfig, values: Any) -> Any:
        return await graph.aupdate_state(config, values)

    def effect(self, name: str, arguments: Any, perform: Callable[[str | None], Any]) -> Any:
        """Run an effect, inside its node. `perform` takes an idempotency key, or None."""
        return perform(None)

    async def aeffect(
        self, name: str, arguments: Any, perform: Callable[[str | None], Awaitable[Any]]
    ) -> Any:
        return await perform(None)
