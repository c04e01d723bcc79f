"""A saver that sends its reads and writes through a guard, and everything else straight on."""

import copy
from collections.abc import AsyncIterator, Awaitable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

import psycopg
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
)

from thawline.guards._call import Call, with_configurable
from thawline.guards._connections import unprepared
from thawline.guards._erasure import erase_past, erase_thread
from thawline.guards._guard import Guard
from thawline.guards._refusals import OutcomeUnknown

T = TypeVar("T")
Saver = BaseCheckpointSaver[Any]

# Each failure means that a racing write of the same rows has committed.
_WRITE_TRIES_MAX = 20


@dataclass(frozen=True)
class Put:
    config: RunnableConfig
    """The parent's."""
    checkpoint: Checkpoint
    metadata: CheckpointMetadata
    new_versions: ChannelVersions


@dataclass(frozen=True)
class PutWrites:
    config: RunnableConfig
    writes: Sequence[tuple[str, Any]]
    task_id: str
    task_path: str


class SaverGuard(Guard):
    """A guard that also wraps the saver. Subclasses override the steps that they care about."""

    def wrap(self, saver: Saver) -> Saver:
        """Give the saver to compile the graph with."""
        self._database.take_turns_with(saver)
        return GuardedSaver(saver, self)

    def _check_saver(self, saver: Saver) -> None:
        if getattr(saver, "guard", None) is not self:
            raise ValueError("compile the graph with checkpointer=guard.wrap(saver)")

    async def _get_tuple(self, saver: Saver, config: RunnableConfig) -> CheckpointTuple | None:
        saved: CheckpointTuple | None = await self._mode.call(saver, "get_tuple", config)
        return saved

    async def _get_delta_channel_history(self, saver: Saver, **arguments: Any) -> Any:
        return await self._mode.call(saver, "get_delta_channel_history", **arguments)

    async def _put(self, saver: Saver, put: Put) -> RunnableConfig:
        config: RunnableConfig = await self._write(
            saver, "put", put.config, put.checkpoint, put.metadata, put.new_versions
        )
        return config

    async def _put_writes(self, saver: Saver, put: PutWrites) -> None:
        await self._write(saver, "put_writes", put.config, put.writes, put.task_id, put.task_path)

    async def _delete_thread(self, saver: Saver, thread_id: str) -> None:
        await self._write(saver, "delete_thread", thread_id)
        async with self._database.session() as session, session.transaction():
            await erase_thread(session, thread_id)

    async def _prune(self, saver: Saver, thread_ids: list[str], strategy: str) -> None:
        await self._mode.call(saver, "prune", thread_ids, strategy=strategy)
        for thread_id in thread_ids:
            config = with_configurable({}, thread_id=thread_id, checkpoint_ns="")
            tip = await self._mode.call(saver, "get_tuple", config)
            async with self._database.session() as session, session.transaction():
                if tip is None:
                    await erase_thread(session, thread_id)
                else:
                    await erase_past(session, thread_id, tip)

    async def _reordered_list(
        self, saver: Saver, config: RunnableConfig | None, **options: Any
    ) -> list[CheckpointTuple] | None:
        """None if the saver's own order is right."""
        return None

    async def _write(self, saver: Saver, method: str, *arguments: Any) -> Any:
        """Under a strict isolation level, the loser of two racing saves has to try again."""
        for _ in range(_WRITE_TRIES_MAX - 1):
            with suppress(psycopg.errors.SerializationFailure):
                return await self._mode.call(saver, method, *arguments)
        return await self._mode.call(saver, method, *arguments)

    def _note_failure(self, call: Call, error: BaseException) -> None:
        failure = error if isinstance(error, Exception) else OutcomeUnknown("a save was cancelled")
        call.failure = call.failure or failure


class GuardedSaver(Saver):
    def __init__(self, inner: Saver, guard: SaverGuard) -> None:
        self.inner = inner
        self.guard = guard
        self._mode = guard._mode

    def __getattr__(self, name: str) -> Any:
        if name == "inner" or name.startswith("__"):  # `copy` asks before there is an `inner`.
            raise AttributeError(name)
        return getattr(self.inner, name)

    @property
    def _saver(self) -> Saver:
        """`inner`, in a form that is safe on the guard's database."""
        database = self.guard._database
        return self.inner if database.is_direct else unprepared(self.inner, database)

    def with_allowlist(self, extra_allowlist: Collection[tuple[str, ...]]) -> Saver:
        clone = copy.copy(self)
        clone.inner = self.inner.with_allowlist(extra_allowlist)
        return clone

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return self._mode.block_on(self.aget_tuple(config))

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return await self._watched(config, self.guard._get_tuple(self._saver, config))

    def get_delta_channel_history(self, *, config: RunnableConfig, channels: Sequence[str]) -> Any:
        history = self.aget_delta_channel_history(config=config, channels=channels)
        return self._mode.block_on(history)

    async def aget_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Any:
        step = self.guard._get_delta_channel_history(self._saver, config=config, channels=channels)
        return await self._watched(config, step)

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        return self._mode.block_on(self.aput(config, checkpoint, metadata, new_versions))

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        put = Put(config, checkpoint, metadata, new_versions)
        return await self._watched(config, self.guard._put(self._saver, put))

    def put_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        self._mode.block_on(self.aput_writes(config, writes, task_id, task_path))

    async def aput_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        put = PutWrites(config, writes, task_id, task_path)
        await self._watched(config, self.guard._put_writes(self._saver, put))

    def delete_thread(self, thread_id: str) -> None:
        self._mode.block_on(self.adelete_thread(thread_id))

    async def adelete_thread(self, thread_id: str) -> None:
        await self.guard._delete_thread(self._saver, str(thread_id))

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        self._mode.block_on(self.aprune(thread_ids, strategy=strategy))

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        if isinstance(thread_ids, str):
            raise TypeError("prune takes a sequence of thread ids, not a str")
        await self.guard._prune(self._saver, [str(each) for each in thread_ids], strategy)

    def list(self, config: RunnableConfig | None, **options: Any) -> Iterator[CheckpointTuple]:
        reordered = self._mode.block_on(self.guard._reordered_list(self._saver, config, **options))
        yield from self._saver.list(config, **options) if reordered is None else reordered

    async def alist(
        self, config: RunnableConfig | None, **options: Any
    ) -> AsyncIterator[CheckpointTuple]:
        reordered = await self.guard._reordered_list(self._saver, config, **options)
        if reordered is None:
            reordered = await self._mode.collect(self._saver, "list", config, **options)
        for saved in reordered:
            yield saved

    async def _watched(self, config: RunnableConfig, step: Awaitable[T]) -> T:
        try:
            return await step
        except BaseException as error:
            if call := self.guard._call_for(config):
                self.guard._note_failure(call, error)
            raise


def _forward(name: str) -> property:
    return property(lambda saver: getattr(saver._saver, name))


# The base class's stubs would hide the inner saver's methods from `__getattr__`. `get` and `aget`
# stay, since they go through `get_tuple`.
for _name in vars(BaseCheckpointSaver):
    if not _name.startswith("_") and _name not in {*vars(GuardedSaver), "get", "aget"}:
        setattr(GuardedSaver, _name, _forward(_name))
