"""Runs a worker's calls through a guard of `thawline.guards`."""

from contextlib import closing
from typing import Any, Generic, TypeVar

from langchain_core.runnables import RunnableConfig

from thawline.fuzz.worker.guard_adapters.base import Guarding, Request, Saver
from thawline.fuzz.worker.guard_adapters.connections import AsyncConnections, Connections
from thawline.guards import Resume
from thawline.guards._guard import Guard
from thawline.guards._saver import SaverGuard

G = TypeVar("G", bound=Guard)


class Adapter(Guarding, Generic[G]):
    """Builds the guard on the worker's own connections, and wraps each call in it."""

    guard_class: type[G]
    guard: G
    takes_request_id = True
    _connections: Connections | AsyncConnections | None = None

    def setup(self) -> None:
        with closing(Connections(self.dsn, self.connect_options)) as connections:
            self.guard_class(connections).setup()

    def open(self, saver: Saver) -> Saver:
        return self._open(Connections(self.dsn, self.connect_options), saver)

    async def aopen(self, saver: Saver) -> Saver:
        return self._open(AsyncConnections(self.dsn, self.connect_options), saver)

    def close(self) -> None:
        if self._connections:
            self._connections.close()

    def call(self, graph: Any, request: Request) -> Any:
        return self.guard.invoke(graph, self.input_of(request), request.config, **_options(request))

    async def acall(self, graph: Any, request: Request) -> Any:
        given = self.input_of(request)
        return await self.guard.ainvoke(graph, given, request.config, **_options(request))

    def update(self, graph: Any, config: RunnableConfig, values: Any) -> Any:
        return self.guard.update_state(graph, config, values)

    async def aupdate(self, graph: Any, config: RunnableConfig, values: Any) -> Any:
        return await self.guard.aupdate_state(graph, config, values)

    def input_of(self, request: Request) -> Any:
        return Resume(*request.answers) if request.kind == "resume" else request.input

    def _open(self, connections: Connections | AsyncConnections, saver: Saver) -> Saver:
        self._connections, self.guard = connections, self.guard_class(connections)
        if leases := getattr(self.guard, "_leases", None):
            leases.retries_release = False  # The timers of a call that has ended never fire.
        return self.guard.wrap(saver) if isinstance(self.guard, SaverGuard) else saver


def _options(request: Request) -> dict[str, Any]:
    return request.options | {"request_id": request.request_id}
