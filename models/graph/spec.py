"""The language in which a graph is told to the model.

A node's body is a coroutine that waits at a question and goes on from there. That is the meaning
LangGraph imitates by running the node again, so the model cannot repeat an effect or hand an
answer to the wrong question.
"""

from __future__ import annotations

from collections.abc import Callable, Coroutine, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Protocol, TypeAlias

from thawline.models.values import Json

START = "__start__"

GOTO = "__goto__"
"""Under this key a node may return the nodes and `Send`s that follow it, as in a `Command`."""

State: TypeAlias = dict[str, Json]


class Channel(StrEnum):
    """How a key of the state takes writes. All but `LAST_VALUE` take lists and append them."""

    LAST_VALUE = "last-value"
    REDUCER = "reducer"
    TOPIC = "topic"
    DELTA = "delta"


class Context(Protocol):
    """All that a body can do besides computing its result."""

    async def ask(self, payload: Json) -> Json:
        """Wait for the answer to a question."""

    async def perform(self, name: str, arguments: Json) -> None:
        """Act on the outside world."""

    async def fail_first_attempt(self) -> None:
        """Raise here whenever the task starts, and get past on the retry."""

    async def call(self, functions: Sequence[Function], argument: Json) -> list[Json]:
        """Run each function as a `@task`, all at once, and wait for their results."""


Body: TypeAlias = Callable[[Context, Json], Coroutine[Any, Any, Json]]


@dataclass(frozen=True)
class Function:
    """A named body: a node, a `@task` or an entrypoint."""

    name: str
    body: Body
    retries: bool = False
    """Whether it has a retry policy, as it must if it calls `fail_first_attempt`."""


@dataclass(frozen=True)
class Subgraph:
    """A graph as a node. The final values of its outputs are what the node writes."""

    name: str
    graph: Graph
    adapter: Callable[[State, State], State] | None = None
    """If given, a plain node invokes the graph, and writes `adapter(input, output)` instead."""


@dataclass(frozen=True)
class Send:
    node: str
    argument: Json


@dataclass(frozen=True)
class Router:
    """A conditional edge. `choose` sees the writes of `source`, but not those of its siblings."""

    source: str
    choose: Callable[[State], Sequence[str | Send]]


@dataclass(frozen=True)
class Join:
    """An edge that waits until each of its sources has run."""

    sources: tuple[str, ...]
    target: str


@dataclass(frozen=True)
class Graph:
    """A `StateGraph`. A node with no way out ends its branch."""

    channels: Mapping[str, Channel]
    nodes: tuple[Function | Subgraph, ...]
    edges: tuple[tuple[str, str], ...]
    routers: tuple[Router, ...] = ()
    joins: tuple[Join, ...] = ()
    pause_before: frozenset[str] = frozenset()
    pause_after: frozenset[str] = frozenset()
    outputs: frozenset[str] | None = None
    """The keys that it gives back as a subgraph, if not all."""


@dataclass(frozen=True)
class Entrypoint:
    """An `@entrypoint`. Its body gets `{"input": ..., "previous": ...}`."""

    function: Function


def chain(channels: Mapping[str, Channel], *bodies: Body) -> Graph:
    """A graph that runs `bodies` one after another, each as a node of its own name."""
    nodes = tuple(Function(body.__name__, body) for body in bodies)
    names = [node.name for node in nodes]
    return Graph(channels, nodes, edges=tuple(zip([START, *names], names, strict=False)))
