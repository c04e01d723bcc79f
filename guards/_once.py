"""Exactly once, given a receiver that honours idempotency keys."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from langchain_core.callbacks import BaseCallbackManager
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.checkpoint.serde.types import RESUME
from langgraph.errors import GraphBubbleUp

from thawline.guards._answers import FORGET_WITH_LEASE, Answers, StoredAnswer
from thawline.guards._call import Call
from thawline.guards._database import Source
from thawline.guards._effects import Effect, EffectGuard, business_key
from thawline.guards._fence import LEASE_SECONDS
from thawline.guards._fingerprints import digest
from thawline.guards._guard import running_the_graph
from thawline.guards._questions import Resume, graph_input, refuse_if_stale
from thawline.guards._records import TaskRecord, task_records
from thawline.guards._recovery import Recovery, is_stored, plan_recovery, unfinished
from thawline.guards._refusals import AlreadyAnswered, NotAccepted
from thawline.guards._riders import Rider
from thawline.guards._saver import PutWrites, Saver
from thawline.guards._tip_fence import TipFence

_RECOVERY_OPTIONS = ("context", "durability", "control", "interrupt_before", "interrupt_after")


@dataclass
class _Delivery:
    """One attempt to run the graph with the stored answers."""

    tasks: dict[str, TaskRecord] = field(default_factory=dict)
    """As they were loaded, by task id."""
    reached_an_effect: bool = False
    is_finished: bool = False


class Once(EffectGuard, TipFence):
    """A `Fence` under which the first answer stands and every effect has an idempotency key.

    An answer is stored before the graph sees it. If its call dies, the thread serves no other work
    until its caller has finished that. So an effect is repeated with the same key, never lost.
    """

    def __init__(
        self, connection: Source, *, lease_seconds: float = LEASE_SECONDS, wait_seconds: float = 0
    ) -> None:
        super().__init__(connection, lease_seconds=lease_seconds, wait_seconds=wait_seconds)
        self._answers = Answers(self._database)
        # Kept for as long as the call object: a cancelled call's last writes land after its end.
        self._deliveries: WeakKeyDictionary[Call, _Delivery] = WeakKeyDictionary()

    def key(self, name: str, *, key: str | None = None) -> str:
        """The idempotency key of the effect `name` that this node is about to perform.

        It returns once the state that the node started from is stored. Each call within a node
        gives a new key, and a rerun of the node gives the same keys in the same order. With a
        business `key`, it depends on that and on `name` alone.
        """
        return self._mode.block_on(self._key(*self._subject(name, key)))

    async def akey(self, name: str, *, key: str | None = None) -> str:
        self._mode.expect(is_async=True)
        return await self._key(*self._subject(name, key))

    def _subject(self, name: str, key: str | None) -> tuple[Effect | None, str]:
        if key is None:
            return self._this_effect(name), ""
        return self._unnumbered_effect(name), business_key(name, key)

    async def _key(self, effect: Effect | None, description: str) -> str:
        if effect is None:
            return digest(description)
        if description:
            await self._stored_marks(effect)
        else:
            description = (await self._key_of(effect)).description
        if delivery := self._delivery_of(effect.run.call):
            delivery.reached_an_effect = True
        return digest(description)

    def _delivery_of(self, call: Call | None) -> _Delivery | None:
        return self._deliveries.get(call) if call else None

    @asynccontextmanager
    async def _admitted(self, call: Call) -> AsyncIterator[None]:
        await self._recognise(call)
        if call.is_replay:
            yield
            return
        stored = await self._answers.load(call)
        if not stored:
            await self._refuse_if_stale(call)
        elif await self._recover(call, stored):
            async with self._delivering(call):
                yield
            return
        if isinstance(call.input, Resume):
            await self._answers.store(call, call.input)
            async with self._delivering(call, is_first_attempt=True):
                yield
        else:
            async with self._tracking(call):
                yield

    async def _refuse_if_stale(self, call: Call) -> None:
        await refuse_if_stale(self._mode, call)

    async def _recover(self, call: Call, stored: list[StoredAnswer]) -> bool:
        """Deal with an earlier call's answers. True if this call is now there to finish them."""
        answers = call.input.answers if isinstance(call.input, Resume) else ()
        if answers and not any(is_stored(question, stored) for question, _ in answers):
            await self._refuse_if_stale(call)  # Now, while nothing has run.
        recovery, owed = await plan_recovery(self._mode, call, stored)
        if recovery is Recovery.SAVE_FIRST:
            async with self._tracking(call):
                await self._run_aside(call, None, interrupt_before="*")
            recovery, owed = await plan_recovery(self._mode, call, stored)
        if recovery is Recovery.SAVE_FIRST:
            raise unfinished(call)
        if recovery is Recovery.NONE:
            await self._answers.forget(call)
            await self._refuse_if_stale(call)
        elif recovery is Recovery.FIRST:
            knows_caller = all(each.caller for each in stored)
            await self._finish_first(call, owed, knows_caller)
            try:
                await self._refuse_if_stale(call)
            except NotAccepted as error:
                raise AlreadyAnswered(
                    f"an earlier answer on thread {call.thread_id!r} stands, and is now carried out"
                ) from error
        else:
            call.input = owed
        return recovery is Recovery.IS_THE_CALL

    async def _finish_first(self, call: Call, resume: Resume | None, knows_caller: bool) -> None:
        # If the approver had a context that this call lacks, an error says nothing of the answer.
        async with self._delivering(call, blames_answer=knows_caller):
            await self._run_aside(call, resume)
        del self._deliveries[call]
        await self._answers.forget(call)

    async def _run_aside(self, call: Call, resume: Resume | None, **options: Any) -> None:
        """Run the graph from its tip, with none of the call's input and none of its output."""
        config = _without_event_stream(call.tip_config)
        config.pop("run_id", None)
        shared = {name: call.options[name] for name in _RECOVERY_OPTIONS if name in call.options}
        own_input, call.input = call.input, resume
        try:
            with running_the_graph():
                given = graph_input(resume)
                await self._mode.call(call.graph, "invoke", given, config, **shared | options)
        finally:
            call.input = own_input
        if call.failure:
            raise call.failure

    @asynccontextmanager
    async def _delivering(
        self, call: Call, *, is_first_attempt: bool = False, blames_answer: bool = True
    ) -> AsyncIterator[None]:
        delivery = self._deliveries[call] = _Delivery()
        try:
            async with self._tracking(call):
                yield
        except Exception as error:
            is_the_apps = call.failure is None and not isinstance(error, GraphBubbleUp)
            if is_the_apps and blames_answer:
                # Such as an answer that failed validation: let its caller give a better one.
                if is_first_attempt and not delivery.reached_an_effect:
                    await self._answers.forget_undelivered(call)
                await self._answers.mark_raised(call)
            raise
        delivery.is_finished = call.failure is None

    def _along_with_release(self, call: Call) -> Rider | None:
        delivery = self._delivery_of(call)
        return FORGET_WITH_LEASE if delivery and delivery.is_finished else None

    async def _get_tuple(self, saver: Saver, config: RunnableConfig) -> CheckpointTuple | None:
        saved = await super()._get_tuple(saver, config)
        if delivery := self._delivery_of(self._call_for(config)):
            delivery.tasks.update(task_records(saved))
        return saved

    def _along_with_writes(self, put: PutWrites) -> Rider | None:
        delivery = self._delivery_of(self._call_for(put.config))
        task = delivery.tasks.get(put.task_id) if delivery else None
        # A parent shows its child's question too, but only the asker gains an answer.
        if task and any(
            channel == RESUME and len(answers) > len(task.answers)
            for channel, answers in put.writes
        ):
            return self._answers.mark_delivered([question.id for question in task.questions])
        return None


def _without_event_stream(config: RunnableConfig) -> RunnableConfig:
    """An event stream is fed by a callback, and would take another run's events for its own."""
    callbacks = config.get("callbacks") or []
    if isinstance(callbacks, BaseCallbackManager):
        manager = callbacks.copy()
        for handler in filter(_feeds_a_stream, callbacks.handlers):
            manager.remove_handler(handler)
        return {**config, "callbacks": manager}
    return {**config, "callbacks": [each for each in callbacks if not _feeds_a_stream(each)]}


def _feeds_a_stream(handler: object) -> bool:
    return hasattr(handler, "send_stream")
