"""What every guard offers: `setup`, and the graph's own ways to run."""

from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager, closing
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.types import Command

from thawline.guards._call import CALL_KEY, Call, thread_of, with_configurable
from thawline.guards._database import Database, Source
from thawline.guards._modes import entered_blocking
from thawline.guards._questions import Resume, graph_input
from thawline.guards._schema import migrate


class Guard:
    """Takes a psycopg connection or pool with `autocommit=True`.

    A sync one serves the sync methods and an async one the async methods.
    """

    _accepts_bare_answers = False

    def __init__(self, connection: Source) -> None:
        self._database = Database(connection)
        self._mode = self._database.mode
        self._calls: dict[str, Call] = {}

    def setup(self) -> None:
        """Create or upgrade the guards' tables. Any number of processes may do so at once."""
        self._mode.expect(is_async=False)
        self._mode.block_on(self._setup())

    async def asetup(self) -> None:
        self._mode.expect(is_async=True)
        await self._setup()

    def invoke(self, graph: Any, input: Any, config: RunnableConfig, **options: Any) -> Any:
        """`graph.invoke`, guarded. To answer questions, give a `Resume` as the input."""
        self._mode.expect(is_async=False)
        with entered_blocking(self._running(graph, input, config, options)) as call:
            return graph.invoke(graph_input(call.input), call.config, **call.options)

    async def ainvoke(self, graph: Any, input: Any, config: RunnableConfig, **options: Any) -> Any:
        self._mode.expect(is_async=True)
        async with self._running(graph, input, config, options) as call:
            return await graph.ainvoke(graph_input(call.input), call.config, **call.options)

    def stream(
        self, graph: Any, input: Any, config: RunnableConfig, **options: Any
    ) -> Iterator[Any]:
        """`graph.stream`, guarded from the first chunk until it is exhausted or closed."""
        self._mode.expect(is_async=False)
        with (
            entered_blocking(self._running(graph, input, config, options)) as call,
            closing(graph.stream(graph_input(call.input), call.config, **call.options)) as chunks,
        ):
            yield from chunks

    async def astream(
        self, graph: Any, input: Any, config: RunnableConfig, **options: Any
    ) -> AsyncIterator[Any]:
        self._mode.expect(is_async=True)
        async with (
            self._running(graph, input, config, options) as call,
            aclosing(graph.astream(graph_input(call.input), call.config, **call.options)) as chunks,
        ):
            async for chunk in chunks:
                yield chunk

    def update_state(
        self, graph: Any, config: RunnableConfig, values: Any, as_node: str | None = None
    ) -> Any:
        """`graph.update_state`, guarded."""
        self._mode.expect(is_async=False)
        with entered_blocking(self._running(graph, None, config, {}, is_edit=True)) as call:
            return graph.update_state(call.config, values, as_node)

    async def aupdate_state(
        self, graph: Any, config: RunnableConfig, values: Any, as_node: str | None = None
    ) -> Any:
        self._mode.expect(is_async=True)
        async with self._running(graph, None, config, {}, is_edit=True) as call:
            return await graph.aupdate_state(call.config, values, as_node)

    async def _setup(self) -> None:
        await migrate(self._database)

    def _check_saver(self, saver: BaseCheckpointSaver[Any]) -> None:
        """Raise if this guard cannot protect a graph that was compiled with `saver`."""

    def _guarding(self, call: Call) -> AbstractAsyncContextManager[None]:
        """Surrounds the graph's run. It may change the call's input, config and options."""
        raise NotImplementedError

    @asynccontextmanager
    async def _running(
        self,
        graph: Any,
        input: Any,
        config: RunnableConfig,
        options: dict[str, Any],
        *,
        is_edit: bool = False,
    ) -> AsyncIterator[Call]:
        thread_of(config)
        if not isinstance(graph.checkpointer, BaseCheckpointSaver):
            raise ValueError("a guarded graph must be compiled with a checkpointer")
        self._check_saver(graph.checkpointer)
        is_bare_answer = isinstance(input, Command) and input.resume is not None
        if is_bare_answer and not self._accepts_bare_answers:
            raise TypeError(
                "Command(resume=...) does not say which question its caller saw: "
                "pass Resume((question, answer)) instead"
            )
        call = Call(graph, input, config, options, self._mode.new_lock(), is_edit)
        call.config = with_configurable(config, **{CALL_KEY: call.token})
        if isinstance(input, Resume):
            call.config = call.tip_config  # Pinned to a checkpoint, finished nodes would run again.
        self._calls[call.token] = call
        try:
            async with self._guarding(call):
                yield call
        finally:
            del self._calls[call.token]

    def _call_for(self, config: RunnableConfig) -> Call | None:
        call = self._calls.get(config.get("configurable", {}).get(CALL_KEY, ""))
        # A node may hand its config to a graph on another thread.
        return call if call is not None and call.thread_id == thread_of(config) else None
