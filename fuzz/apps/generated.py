"""Builds a generated program as a real LangGraph graph."""

from collections.abc import Callable, Iterable, Sequence
from operator import add
from typing import Annotated, Any, TypeAlias, TypedDict

from langgraph import types
from langgraph.channels import DeltaChannel, Topic
from langgraph.func import entrypoint, task
from langgraph.graph import StateGraph
from langgraph.pregel import Pregel
from langgraph.runtime import get_runtime

from thawline.fuzz.worker.coroutines import without_a_loop
from thawline.fuzz.worker.gates.effects import aperform, perform
from thawline.models.graph.layout import lay_out
from thawline.models.graph.program import Program
from thawline.models.graph.program_json import from_json
from thawline.models.graph.spec import (
    Channel,
    Entrypoint,
    Function,
    Graph,
    Router,
    Send,
    State,
    Subgraph,
)
from thawline.models.values import Json

Compiled: TypeAlias = Pregel[Any, Any, Any, Any]


class FirstAttemptError(Exception):
    """What a task with a retry policy raises, once each time it starts."""


def _append_all(items: list[str], writes: Sequence[list[str]]) -> list[str]:
    return [*items, *(item for write in writes for item in write)]


_ANNOTATIONS: dict[Channel, Any] = {
    Channel.LAST_VALUE: Any,
    Channel.REDUCER: Annotated[list[str], add],
    Channel.TOPIC: Annotated[list[str], Topic(str, accumulate=True)],
    # Low enough that a short run both replays writes and takes snapshots.
    Channel.DELTA: Annotated[list[str], DeltaChannel(_append_all, snapshot_frequency=3)],
}
_RETRY = types.RetryPolicy(initial_interval=0, jitter=False, retry_on=FirstAttemptError)


def build(checkpointer: types.Checkpointer, use_async: bool, program: Program | Json) -> Compiled:
    spec = lay_out(program if isinstance(program, Program) else from_json(program))
    context = _LangGraphContext(use_async)
    if isinstance(spec, Entrypoint):
        return _compile_entrypoint(spec.function, context, checkpointer)
    return _compile_graph(spec, context, checkpointer)


class _LangGraphContext:
    """Runs bodies on LangGraph. In a sync graph, none of these coroutines ever suspends."""

    def __init__(self, use_async: bool) -> None:
        self.use_async = use_async

    async def ask(self, payload: Json) -> Json:
        return types.interrupt(payload)

    async def perform(self, name: str, arguments: Json) -> None:
        if self.use_async:
            await aperform(name, arguments)
        else:
            perform(name, arguments)

    async def fail_first_attempt(self) -> None:
        execution = get_runtime().execution_info
        if execution is not None and execution.node_attempt == 1:
            raise FirstAttemptError

    async def call(self, functions: Sequence[Function], argument: Json) -> list[Json]:
        futures = [
            task(retry_policy=_retry_policy(function))(_action(function, self))(argument)
            for function in functions
        ]
        return [await future if self.use_async else future.result() for future in futures]


def _compile_entrypoint(
    function: Function, context: _LangGraphContext, checkpointer: Any
) -> Compiled:
    def main(value: Json, *, previous: Json = None) -> Json:
        return without_a_loop(function.body(context, {"input": value, "previous": previous}))

    async def async_main(value: Json, *, previous: Json = None) -> Json:
        return await function.body(context, {"input": value, "previous": previous})

    chosen = _named(function.name, async_main if context.use_async else main)
    return entrypoint(checkpointer, retry_policy=_retry_policy(function))(chosen)


def _compile_graph(
    graph: Graph, context: _LangGraphContext, checkpointer: types.Checkpointer = None
) -> Compiled:
    builder = StateGraph(
        _schema(graph, graph.channels),
        output_schema=None if graph.outputs is None else _schema(graph, sorted(graph.outputs)),
    )
    for node in graph.nodes:
        if isinstance(node, Function):
            builder.add_node(node.name, _action(node, context), retry_policy=_retry_policy(node))
        else:
            builder.add_node(node.name, _subgraph_action(node, context))
    for source, target in graph.edges:
        builder.add_edge(source, target)
    for join in graph.joins:
        builder.add_edge(list(join.sources), join.target)
    for index, router in enumerate(graph.routers):
        builder.add_conditional_edges(router.source, _path(router, f"route{index}", context))
    return builder.compile(
        checkpointer,
        interrupt_before=sorted(graph.pause_before),
        interrupt_after=sorted(graph.pause_after),
    )


def _schema(graph: Graph, keys: Iterable[str]) -> Any:
    annotations = {key: _ANNOTATIONS[graph.channels[key]] for key in keys}
    return TypedDict("Schema", annotations, total=False)  # type: ignore[operator]


def _retry_policy(function: Function) -> types.RetryPolicy | None:
    return _RETRY if function.retries else None


def _action(function: Function, context: _LangGraphContext) -> Callable[..., Any]:
    def act(state: Json) -> Json:
        return without_a_loop(function.body(context, state))

    async def async_act(state: Json) -> Json:
        return await function.body(context, state)

    return _named(function.name, async_act if context.use_async else act)


def _subgraph_action(node: Subgraph, context: _LangGraphContext) -> Any:
    subgraph = _compile_graph(node.graph, context)
    adapter = node.adapter
    if adapter is None:
        return subgraph

    def invoke(state: Json) -> State:
        return adapter(state, subgraph.invoke(state) or {})

    async def async_invoke(state: Json) -> State:
        return adapter(state, await subgraph.ainvoke(state) or {})

    return async_invoke if context.use_async else invoke


def _path(router: Router, name: str, context: _LangGraphContext) -> Callable[..., Any]:
    def route(state: Json) -> list[str | types.Send]:
        return [
            types.Send(target.node, target.argument) if isinstance(target, Send) else target
            for target in router.choose(state)
        ]

    async def async_route(state: Json) -> list[str | types.Send]:
        return route(state)

    return _named(name, async_route if context.use_async else route)


def _named(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """LangGraph names a task, and tells two routers of one node apart, by `__name__`."""
    function.__name__ = name
    return function
