"""One writer at a time on each thread, enforced by the database in every write."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from uuid import uuid4

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.checkpoint.postgres.base import BasePostgresSaver

from thawline.guards._call import CALL_KEY, Call, namespace_of, thread_of
from thawline.guards._connections import joined
from thawline.guards._database import Session, Source
from thawline.guards._erasure import erase_thread
from thawline.guards._internals import belongs_to_a_run, belongs_to_a_task
from thawline.guards._leases import Leases
from thawline.guards._modes import entered
from thawline.guards._refusals import NotAccepted, OutcomeUnknown
from thawline.guards._riders import Rider
from thawline.guards._saver import Put, PutWrites, Saver, SaverGuard

LEASE_SECONDS = 300.0


class Fence(SaverGuard):
    """Keeps a thread's history in one line. Effects can still repeat when a call is taken over.

    A call leases its thread, and renews the lease while it runs. Others wait up to `wait_seconds`
    and are then refused. `lease_seconds` is how long a crash blocks a thread.
    """

    def __init__(
        self, connection: Source, *, lease_seconds: float = LEASE_SECONDS, wait_seconds: float = 0
    ) -> None:
        super().__init__(connection)
        self._leases = Leases(self._database, lease_seconds, wait_seconds)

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
        lease = self._leases.held(
            call.thread_id, call.token, _wants_renewal(call), lambda: self._along_with_release(call)
        )
        async with lease, self._admitted(call):
            yield
            if call.failure:  # LangGraph drops the errors of a subgraph that stops at a question.
                raise call.failure

    @asynccontextmanager
    async def _admitted(self, call: Call) -> AsyncIterator[None]:
        await self._admit(call)
        yield

    @asynccontextmanager
    async def _fenced(self, config: RunnableConfig, rider: Rider | None) -> AsyncIterator[Session]:
        call = self._call_for(config)
        if call is None and CALL_KEY in config["configurable"]:
            raise OutcomeUnknown(f"a write to thread {thread_of(config)!r} outlived its call")
        if call is None:
            refusal = OutcomeUnknown if belongs_to_a_run(config) else NotAccepted
            raise refusal(_bypassed(config))
        # The lease's row would queue them anyway, each holding a connection.
        async with entered(call.write_lock):
            if call.failure:  # A checkpoint saved after a failed one would have no parent.
                raise call.failure
            try:
                async with self._leases.transaction(call.thread_id, call.token, rider) as session:
                    yield session
            except BaseException as error:
                self._note_failure(call, error)
                raise

    async def _get_tuple(self, saver: Saver, config: RunnableConfig) -> CheckpointTuple | None:
        call = self._call_for(config)
        # A run's first write may come after its first node, so it is stopped as it loads.
        if call is None and belongs_to_a_run(config) and not belongs_to_a_task(config):
            raise NotAccepted(_bypassed(config))
        if call and call.checked_tip and belongs_to_a_run(config) and not namespace_of(config):
            tip, call.checked_tip = call.checked_tip, None
            return tip
        return await self._load(saver, config, call)

    async def _load(
        self, saver: Saver, config: RunnableConfig, call: Call | None
    ) -> CheckpointTuple | None:
        saved = await super()._get_tuple(saver, config)
        # Or a call that was taken over would give its answer to its successor's next question.
        if call:
            await self._leases.confirm(call.thread_id, call.token)
        return saved

    async def _put(self, saver: Saver, put: Put) -> RunnableConfig:
        async with self._fenced(put.config, self._along_with_put(put)) as session:
            return await super()._put(joined(saver, session), put)

    async def _put_writes(self, saver: Saver, put: PutWrites) -> None:
        async with self._fenced(put.config, self._along_with_writes(put)) as session:
            await super()._put_writes(joined(saver, session), put)

    async def _delete_thread(self, saver: Saver, thread_id: str) -> None:
        token = uuid4().hex
        async with (
            self._leases.held(thread_id, token),
            self._leases.transaction(thread_id, token) as session,
        ):
            await self._mode.call(joined(saver, session), "delete_thread", thread_id)
            await erase_thread(session, thread_id)

    async def _prune(self, saver: Saver, thread_ids: list[str], strategy: str) -> None:
        """A thread that cannot be pruned now does not hold up the others."""
        refusals = []
        for thread_id in thread_ids:
            try:
                async with self._leases.held(thread_id, uuid4().hex):
                    await self._check_prunable(thread_id, strategy)
                    await super()._prune(saver, [thread_id], strategy)
            except NotAccepted as refusal:
                refusals.append(str(refusal))
        if refusals and len(refusals) == len(thread_ids):
            raise NotAccepted("; ".join(refusals))
        if refusals:
            raise OutcomeUnknown(f"the other threads were pruned, but {'; '.join(refusals)}")

    async def _check_prunable(self, thread_id: str, strategy: str) -> None:
        """Raise `NotAccepted` if the saver would keep the wrong checkpoint."""

    def _along_with_release(self, call: Call) -> Rider | None:
        return None

    def _along_with_put(self, put: Put) -> Rider | None:
        """For what must commit together with a checkpoint."""
        return None

    def _along_with_writes(self, put: PutWrites) -> Rider | None:
        """For what must commit together with a task's writes."""
        return None


def _wants_renewal(call: Call) -> Callable[[], bool]:
    """A stream that nobody reads must lose its thread. So must a write that hangs."""
    chunks_read = 0

    def wanted() -> bool:
        nonlocal chunks_read
        was_read, chunks_read = call.chunks_read > chunks_read, call.chunks_read
        return (was_read or not call.awaits_reader) and not call.write_lock.locked()

    return wanted


def _bypassed(config: RunnableConfig) -> str:
    return (
        f"thread {thread_of(config)!r} is fenced: "
        "use the guard's invoke, stream, astream_events or update_state in place of the graph's"
    )
