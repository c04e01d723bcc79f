"""Turns whatever the user names as TARGET into a graph on the run's own saver and store."""

import inspect
import re
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, ExitStack
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from langgraph.graph import StateGraph
from langgraph.pregel import Pregel

from thawline.fuzz.config.manifest import entry_of, read_manifest
from thawline.fuzz.errors import UsageError
from thawline.fuzz.worker.importing import add_to_path, blamed_on, import_object
from thawline.fuzz.worker.loading.handlers import call_by_name, check_parameters

Do = Callable[[bool, Callable[[], Any]], Any]
"""Does work on the worker's loop, or else on a thread, and gives its result."""

_SAVER_NAMES = ("checkpointer", "saver", "checkpoint_saver", "memory")
_OFFERED = (*_SAVER_NAMES, "store", "config", "runtime")


def resolve(app: str) -> tuple[str, Path | dict[str, str]]:
    """For `langgraph.json[:graph]`, put what it lists on the path.

    Gives the graph's own FUNC, and the variables for it or the file that holds them.
    """
    spec, path = entry_of(app)
    if path is None:
        return spec, {}
    manifest = read_manifest(path)
    dependencies = manifest.get("dependencies")
    for dependency in (".", *(dependencies if isinstance(dependencies, list) else ())):
        for folder in (path.parent / str(dependency), path.parent / str(dependency) / "src"):
            if folder.is_dir():
                add_to_path(folder)
    listed = manifest.get("env")
    if isinstance(listed, str) and (path.parent / listed).is_file():
        return spec, path.parent / listed
    return spec, {k: str(v) for k, v in listed.items()} if isinstance(listed, dict) else {}


class GraphSource:
    """A compiled graph, a builder or a factory, as the user's file has it."""

    def __init__(self, spec: str) -> None:
        self._spec = spec
        self._object = import_object(spec)
        self._stack = ExitStack()
        self._astack = AsyncExitStack()
        if not isinstance(self._object, Pregel | StateGraph):
            if not callable(self._object) or inspect.isclass(self._object):
                raise self._no_graph(self._object)
            check_parameters(
                self._object, (*_OFFERED, *_by_annotation(self._object)), f"the factory {spec}"
            )

    def make(self, saver: Any, store: Any, config: Any, do: Do) -> Pregel[Any, Any, Any, Any]:
        made = self._object
        with blamed_on(self._spec):
            if not isinstance(made, Pregel | StateGraph):
                offered = dict.fromkeys(_SAVER_NAMES, saver) | {"store": store, "config": config}
                offered["runtime"] = _server_runtime(store)
                offered |= {
                    name: offered[kind] for name, kind in _by_annotation(self._object).items()
                }
                made = do(False, lambda: self._enter(call_by_name(self._object, offered)))
                if inspect.isawaitable(made) or hasattr(made, "__aenter__"):
                    made = do(True, lambda: self._aenter(made))
            if isinstance(made, StateGraph):
                made = made.compile()
        if not isinstance(made, Pregel):
            raise self._no_graph(made)
        return made

    def _enter(self, made: Any) -> Any:
        return self._stack.enter_context(made) if hasattr(made, "__enter__") else made

    async def _aenter(self, made: Any) -> Any:
        made = await made if inspect.isawaitable(made) else made
        return await self._astack.enter_async_context(made) if hasattr(made, "__aenter__") else made

    def _no_graph(self, found: object) -> UsageError:
        return UsageError(
            f"{self._spec} gives a {type(found).__name__}, not a graph, a builder,"
            " an @entrypoint or a function that returns one"
        )


def _by_annotation(factory: Any) -> dict[str, str]:
    """As LangGraph's server reads a factory: by the types of its parameters."""
    parameters = [
        one for one in inspect.signature(factory).parameters.values() if one.name not in _OFFERED
    ]
    kinds = {one.name: "runtime" for one in parameters if "Runtime" in str(one.annotation)}
    others = [one for one in parameters if one.name not in kinds]
    return kinds | {
        one.name: "config"
        for one in others
        if "RunnableConfig" in str(one.annotation)
        or (one.annotation is one.empty and re.match("c(onf|fg)", one.name))
    }


def _server_runtime(store: Any) -> Any:
    """It has what a `ServerRuntime` has during a run, on any version of the SDK."""
    user = SimpleNamespace(
        identity="thawline", display_name="thawline", is_authenticated=True, permissions=[]
    )
    runtime = SimpleNamespace(access_context="threads.create_run", store=store, context=None)
    vars(runtime).update(user=user, ensure_user=lambda: user, execution_runtime=runtime)
    return runtime


def parts_of(graph: Any, prefix: str = "") -> Iterator[tuple[str, tuple[str, ...]]]:
    """The path of each node, in subgraphs too, with the tools that it runs."""
    dead = _dead_nodes(getattr(graph, "builder", None))
    for name, node in graph.nodes.items():
        if not (name.startswith("__") or name in dead):
            yield prefix + name, tuple(getattr(node.bound, "tools_by_name", ()))
    for name, inner in graph.get_subgraphs():
        if isinstance(inner, Pregel):
            yield from parts_of(inner, f"{prefix}{name}/")


def _dead_nodes(builder: Any) -> set[str]:
    """Those that nothing leads to, in a graph that declares where its routes and `Command`s go."""
    if builder is None:
        return set()
    gotos = [node.ends for node in builder.nodes.values() if node.ends]
    routes = [one.ends for branches in builder.branches.values() for one in branches.values()]
    undeclared = (node.runnable for node in builder.nodes.values() if not node.ends)
    if not (gotos and all(routes)) or any(map(_names_command, undeclared)):
        return set()
    led_to = {end for _, end in (*builder.edges, *builder.waiting_edges)}
    return set(builder.nodes) - led_to.union(*gotos, *(ends.values() for ends in routes))


def _names_command(runnable: Any) -> bool:
    function = getattr(runnable, "func", None) or getattr(runnable, "afunc", None)
    return "Command" in getattr(getattr(function, "__code__", None), "co_names", ())


def has_async_parts(graph: Any) -> bool:
    """Whether some node or tool exists only as a coroutine."""
    for node in graph.nodes.values():
        runnable = node.bound
        tools = getattr(runnable, "tools_by_name", {}).values()
        parts = (runnable, *getattr(runnable, "steps", ()), *tools)
        if any(getattr(part, "func", True) is None for part in parts):
            return True
    return any(
        has_async_parts(inner) for _, inner in graph.get_subgraphs() if isinstance(inner, Pregel)
    )
