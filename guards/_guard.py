"""What every guard offers: `setup`, and the graph's own ways to run."""

import copy
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import (
    AbstractAsyncContextManager,
    aclosing,
    asynccontextmanager,
    closing,
    contextmanager,
)
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.types import Command

from thawline.guards._call import CALL_KEY, Call, thread_of, with_configurable
from thawline.guards._cancellation import cancelled_once, iterated_apart
from thawline.guards._database import Database, Source
from thawline.guards._modes import entered_blocking
from thawline.guards._questions import Resume, graph_input, refuse_if_stale
from thawline.guards._refusals import NotAccepted, OutcomeUnknown
from thawline.guards._requests import recognise_request, record_request
from thawline.guards._schema import migrate


class Guard:
    """Takes a psycopg connection or pool with `autocommit=True`.

    A sync one serves the sync methods and an async one the async methods. Those that run a graph
    take the graph's own options, and these:

    - `request_id`: calls on a thread that bear the same one are one request, which runs once.
    - `caller`: who is calling, for `Once` to compare in place of the call's context.
    - `as_approver`: `Once` may finish approved work in this call, whoever approved it.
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
            return call.graph.invoke(graph_input(call.input), call.config, **call.options)

    async def ainvoke(self, graph: Any, input: Any, config: RunnableConfig, **options: Any) -> Any:
        async def run() -> Any:
            async with self._running(graph, input, config, options) as call:
                given = graph_input(call.input)
                return await call.graph.ainvoke(given, call.config, **call.options)

        self._mode.expect(is_async=True)
        return await cancelled_once(run())

    def stream(
        self, graph: Any, input: Any, config: RunnableConfig, **options: Any
    ) -> Iterator[Any]:
        """`graph.stream`, guarded from the first chunk until it is exhausted or closed."""
        self._mode.expect(is_async=False)
        with entered_blocking(self._running(graph, input, config, options)) as call:
            chunks = call.graph.stream(graph_input(call.input), call.config, **call.options)
            with closing(chunks):
                for chunk in chunks:
                    with _awaiting_reader(call):
                        yield chunk

    def astream(
        self, graph: Any, input: Any, config: RunnableConfig, **options: Any
    ) -> AsyncIterator[Any]:
        async def run() -> AsyncGenerator[Any, None]:
            self._mode.expect(is_async=True)
            async with self._running(graph, input, config, options) as call:
                chunks = call.graph.astream(graph_input(call.input), call.config, **call.options)
                async with aclosing(chunks):
                    async for chunk in chunks:
                        with _awaiting_reader(call):
                            yield chunk

        return iterated_apart(run())

    def stream_events(self, graph: Any, input: Any, config: RunnableConfig, **options: Any) -> Any:
        """`graph.stream_events`, guarded. It takes and gives what the graph's method does."""
        guarded = self._streaming_through_guard(graph, input, "stream")
        return guarded.stream_events(graph_input(input), config, **options)

    def astream_events(self, graph: Any, input: Any, config: RunnableConfig, **options: Any) -> Any:
        guarded = self._streaming_through_guard(graph, input, "astream")
        events = guarded.astream_events(graph_input(input), config, **options)
        return iterated_apart(events) if isinstance(events, AsyncGenerator) else events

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
        async def run() -> Any:
            async with self._running(graph, None, config, {}, is_edit=True) as call:
                return await graph.aupdate_state(call.config, values, as_node)

        self._mode.expect(is_async=True)
        return await cancelled_once(run())

    def _streaming_through_guard(self, graph: Any, input: Any, method: str) -> Any:
        """Each version of the event stream is built on the graph's plain stream."""

        def stream(_: Any, config: RunnableConfig, **options: Any) -> Any:
            return getattr(self, method)(graph, input, config, **options)

        guarded = copy.copy(graph)
        setattr(guarded, method, stream)
        return guarded

    async def _setup(self) -> None:
        await migrate(self._database)

    def _check_saver(self, saver: BaseCheckpointSaver[Any]) -> None:
        """Raise if this guard cannot protect a graph that was compiled with `saver`."""

    def _guarding(self, call: Call) -> AbstractAsyncContextManager[None]:
        """Surrounds the graph's run. It may change the call's graph, input, config and options."""
        raise NotImplementedError

    async def _admit(self, call: Call) -> None:
        """For a call that has its thread to itself."""
        await recognise_request(self._mode, call)
        if not call.is_replay:
            await refuse_if_stale(self._mode, call)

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
        call = self._new_call(graph, input, config, dict(options), is_edit)
        self._calls[call.token] = call
        try:
            async with self._guarding(call):
                record_request(call)
                with running_the_graph():
                    yield call
        finally:
            del self._calls[call.token]

    def _new_call(
        self, graph: Any, input: Any, config: RunnableConfig, options: dict[str, Any], is_edit: bool
    ) -> Call:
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
        call.request_id, call.caller = _name(options, "request_id"), _name(options, "caller")
        call.as_approver = bool(options.pop("as_approver", False))
        call.config = with_configurable(config, **{CALL_KEY: call.token})
        if isinstance(input, Resume):
            call.config = call.tip_config  # Pinned to a checkpoint, finished nodes would run again.
        return call

    def _call_for(self, config: RunnableConfig) -> Call | None:
        call = self._calls.get(config.get("configurable", {}).get(CALL_KEY, ""))
        # A node may hand its config to a graph on another thread.
        return call if call is not None and call.thread_id == thread_of(config) else None


@contextmanager
def running_the_graph() -> Iterator[None]:
    """A node may make a guarded call of its own. That call's refusal is not this one's."""
    try:
        yield
    except NotAccepted as error:
        raise OutcomeUnknown(f"a call made inside the graph was refused: {error}") from error


@contextmanager
def _awaiting_reader(call: Call) -> Iterator[None]:
    call.awaits_reader = True
    try:
        yield
    finally:
        call.awaits_reader = False
        call.chunks_read += 1


def _name(options: dict[str, Any], option: str) -> str | None:
    given = options.pop(option, None)
    if given == "":
        raise ValueError(f"{option} is empty: leave it out, or give one")
    return None if given is None else str(given)
