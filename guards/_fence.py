"""One writer at a time on each thread, enforced by the database in every write."""

import copy
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any
from uuid import uuid4

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.checkpoint.postgres.base import BasePostgresSaver

from thawline.guards._call import CALL_KEY, Call, thread_of
from thawline.guards._database import Session, Source
from thawline.guards._leases import Leases
from thawline.guards._modes import entered
from thawline.guards._questions import refuse_if_stale
from thawline.guards._refusals import NotAccepted, OutcomeUnknown
from thawline.guards._saver import Put, PutWrites, Saver, SaverGuard

LEASE_SECONDS = 300.0


class Fence(SaverGuard):
    """Keeps a thread's history in one line. Effects can still repeat when a call is taken over.

    A call leases its thread, and others are refused meanwhile. Each write renews the lease, so
    `lease_seconds` should exceed the longest step. It is also how long a crash blocks a thread.
    """

    def __init__(self, connection: Source, *, lease_seconds: float = LEASE_SECONDS) -> None:
        super().__init__(connection)
        self._leases = Leases(self._database, lease_seconds)

    def wrap(self, saver: Saver) -> Saver:
        """Give the saver to compile the graph with. It writes on this guard's connections."""
        if not isinstance(saver, BasePostgresSaver):
            raise TypeError(
                "a fence shares each write's transaction, so it needs a PostgresSaver or an "
                f"AsyncPostgresSaver, not a {type(saver).__name__}"
            )
        if getattr(saver, "pipe", None):
            raise ValueError("a fence cannot wrap a saver that was made with a pipeline")
        return super().wrap(saver)

    @asynccontextmanager
    async def _guarding(self, call: Call) -> AsyncIterator[None]:
        async with self._leases.held(call.thread_id, call.token), self._admitted(call):
            yield
            if call.failure:  # LangGraph drops the errors of a subgraph that stops at a question.
                raise call.failure

    @asynccontextmanager
    async def _admitted(self, call: Call) -> AsyncIterator[None]:
        await refuse_if_stale(self._mode, call)
        yield

    @asynccontextmanager
    async def _fenced(self, config: RunnableConfig) -> AsyncIterator[Session]:
        call = self._call_for(config)
        if call is None and CALL_KEY in config["configurable"]:
            raise OutcomeUnknown(f"a write to thread {thread_of(config)!r} outlived its call")
        if call is None:
            raise NotAccepted(
                f"thread {thread_of(config)!r} is fenced: "
                "use the guard's invoke, stream or update_state in place of the graph's"
            )
        # The lease's row would queue them anyway, each holding a connection.
        async with entered(call.write_lock):
            if call.failure:  # A checkpoint saved after a failed one would have no parent.
                raise call.failure
            try:
                async with self._leases.transaction(call.thread_id, call.token) as session:
                    yield session
            except BaseException as error:
                self._note_failure(call, error)
                raise

    def _on(self, session: Session, saver: Saver) -> Saver:
        """A copy of `saver` whose statements join the session's transaction."""
        joined: Any = copy.copy(saver)
        joined.conn, joined.lock = session.connection, self._mode.new_lock()
        joined.supports_pipeline = False  # An open pipeline stops the idle timeout from running.
        result: Saver = joined
        return result

    async def _get_tuple(self, saver: Saver, config: RunnableConfig) -> CheckpointTuple | None:
        saved = await super()._get_tuple(saver, config)
        # Or a call that was taken over would give its answer to its successor's next question.
        if call := self._call_for(config):
            await self._leases.confirm(call.thread_id, call.token)
        return saved

    async def _put(self, saver: Saver, put: Put) -> RunnableConfig:
        async with self._fenced(put.config) as session:
            config = await super()._put(self._on(session, saver), put)
            await self._along_with_put(session, put)
        return config

    async def _put_writes(self, saver: Saver, put: PutWrites) -> None:
        call = self._call_for(put.config)  # Now, since the write may outlive a cancelled call.
        async with self._fenced(put.config) as session:
            await super()._put_writes(self._on(session, saver), put)
            await self._along_with_writes(session, put, call)

    async def _delete_thread(self, saver: Saver, thread_id: str) -> None:
        token = uuid4().hex
        async with (
            self._leases.held(thread_id, token),
            self._leases.transaction(thread_id, token) as session,
        ):
            await super()._delete_thread(self._on(session, saver), thread_id)
            await self._along_with_delete(session, thread_id)

    async def _along_with_put(self, session: Session, put: Put) -> None:
        """For what must commit together with a checkpoint."""

    async def _along_with_writes(self, session: Session, put: PutWrites, call: Call | None) -> None:
        """For what must commit together with a task's writes."""

    async def _along_with_delete(self, session: Session, thread_id: str) -> None:
        """For what must go together with a thread."""
