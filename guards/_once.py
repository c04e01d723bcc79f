"""Exactly once, given a receiver that honours idempotency keys."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple, get_checkpoint_id
from langgraph.checkpoint.serde.types import RESUME

from thawline.guards._answers import Answers, StoredAnswer
from thawline.guards._call import Call, with_configurable
from thawline.guards._database import Session, Source
from thawline.guards._effects import Effect, EffectGuard, digest
from thawline.guards._fence import LEASE_SECONDS, Fence
from thawline.guards._questions import (
    Resume,
    TaskRecord,
    graph_input,
    is_among,
    read_tip,
    refuse_if_stale,
    same_value,
    shown_questions,
    task_records,
)
from thawline.guards._saver import Put, PutWrites, Saver
from thawline.guards._tips import Tips


@dataclass
class _Delivery:
    """One attempt to run the graph with the stored answers."""

    tasks: dict[str, TaskRecord] = field(default_factory=dict)
    """As they were loaded, by task id."""
    reached_an_effect: bool = False


class Once(EffectGuard, Fence):
    """A `Fence` under which the first answer stands and every effect has an idempotency key.

    An answer is stored before the graph sees it. If its call dies, the thread's next call first
    finishes that work, so an effect is repeated with the same key and arguments, never lost.
    """

    def __init__(self, connection: Source, *, lease_seconds: float = LEASE_SECONDS) -> None:
        super().__init__(connection, lease_seconds=lease_seconds)
        self._tips = Tips(self._database)
        self._answers = Answers(self._database)
        # Kept for as long as the call object: a cancelled call's last writes land after its end.
        self._deliveries: WeakKeyDictionary[Call, _Delivery] = WeakKeyDictionary()

    def key(self, name: str) -> str:
        """The idempotency key of the effect `name` that this node is about to perform.

        It returns once the state that the node started from is stored. Each call within a node
        gives a new key, and a rerun of the node gives the same keys in the same order.
        """
        return self._mode.block_on(self._key(self._this_effect(name)))

    async def akey(self, name: str) -> str:
        self._mode.expect(is_async=True)
        return await self._key(self._this_effect(name))

    async def _key(self, effect: Effect) -> str:
        description = await self._describe(effect)
        if delivery := self._delivery_of(effect.run.call):
            delivery.reached_an_effect = True
        return digest(description)

    def _delivery_of(self, call: Call | None) -> _Delivery | None:
        return self._deliveries.get(call) if call else None

    @asynccontextmanager
    async def _admitted(self, call: Call) -> AsyncIterator[None]:
        if stored := await self._answers.load(call):
            is_same_work = call.is_continue or _repeats(call.input, stored)
            # A new input or an edit is the way out of an answer on which the app always fails.
            is_way_out = not (call.is_continue or isinstance(call.input, Resume))
            abandons = is_way_out and any(each.raised for each in stored)
            if not abandons and await self._is_unfinished(call, stored):
                if is_same_work:
                    call.input = _undelivered(stored)
                    async with self._delivering(call, is_first_attempt=False):
                        yield
                    return
                await self._finish_first(call, _undelivered(stored))
            else:
                async with self._fenced(call.config) as session:
                    await self._answers.forget(session, call.thread_id)
        await self._refuse_if_stale(call)
        if isinstance(call.input, Resume):
            async with self._fenced(call.config) as session:
                await self._answers.store(session, call, call.input)
            async with self._delivering(call, is_first_attempt=True):
                yield
        else:
            async with self._tracking(call):
                yield

    async def _refuse_if_stale(self, call: Call) -> None:
        await refuse_if_stale(self._mode, call)

    async def _is_unfinished(self, call: Call, stored: list[StoredAnswer]) -> bool:
        tip = await read_tip(self._mode, call)
        if tip is None:
            return False
        shown = shown_questions(tip)
        if any(is_among(each.question, shown) for each in stored):
            return True
        # To carry on does no harm where the work is done, unless it passes a static breakpoint.
        return not _has_breakpoints(call)

    async def _finish_first(self, call: Call, resume: Resume | None) -> None:
        own_config, call.config = call.config, call.tip_config
        async with self._delivering(call, is_first_attempt=False):
            await self._mode.call(
                call.graph, "invoke", graph_input(resume), call.config, **call.options
            )
        call.config = own_config

    @asynccontextmanager
    async def _delivering(self, call: Call, *, is_first_attempt: bool) -> AsyncIterator[None]:
        delivery = self._deliveries[call] = _Delivery()
        try:
            async with self._tracking(call):
                yield
        except Exception:
            if call.failure is None:  # The app's own error.
                async with self._fenced(call.config) as session:
                    # Such as an answer that failed validation: let its caller give a better one.
                    if is_first_attempt and not delivery.reached_an_effect:
                        await self._answers.forget_undelivered(session, call.thread_id)
                    await self._answers.mark_raised(session, call.thread_id)
            raise
        async with self._fenced(call.config) as session:
            await self._answers.forget(session, call.thread_id)

    async def _get_tuple(self, saver: Saver, config: RunnableConfig) -> CheckpointTuple | None:
        saved = None
        if not get_checkpoint_id(config) and (tip := await self._tips.read(config)):
            at_tip = with_configurable(config, checkpoint_id=tip.checkpoint_id)
            saved = await super()._get_tuple(saver, at_tip)
        if saved is None:  # A thread from before the guard has no pointer.
            saved = await super()._get_tuple(saver, config)
        if delivery := self._delivery_of(self._call_for(config)):
            delivery.tasks.update(task_records(saved))
        return saved

    async def _get_delta_channel_history(self, saver: Saver, **arguments: Any) -> Any:
        config = arguments["config"]
        tip = await self._tips.read(config)
        if tip is None:
            return await super()._get_delta_channel_history(saver, **arguments)
        if not get_checkpoint_id(config):
            arguments["config"] = with_configurable(config, checkpoint_id=tip.checkpoint_id)
        if not tip.out_of_order:
            return await super()._get_delta_channel_history(saver, **arguments)
        # The Postgres saver looks for ancestors among lower ids; its base class follows links.
        return await self._mode.call(
            BaseCheckpointSaver, "get_delta_channel_history", saver, **arguments
        )

    async def _along_with_put(self, session: Session, put: Put) -> None:
        await self._tips.move(session, put)

    async def _along_with_writes(self, session: Session, put: PutWrites, call: Call | None) -> None:
        delivery = self._delivery_of(call)
        task = delivery.tasks.get(put.task_id) if delivery else None
        if call is None or task is None:
            return
        # A parent shows its child's question too, but only the asker gains an answer.
        if any(
            channel == RESUME and len(answers) > task.answers_received
            for channel, answers in put.writes
        ):
            ids = [question.id for question in task.questions]
            await self._answers.mark_delivered(session, call.thread_id, ids)

    async def _along_with_delete(self, session: Session, thread_id: str) -> None:
        await self._tips.forget(session, thread_id)
        await self._answers.forget(session, thread_id)


def _repeats(given: Any, stored: list[StoredAnswer]) -> bool:
    return isinstance(given, Resume) and all(
        any(
            is_among(question, [each.question]) and same_value(answer, each.answer)
            for each in stored
        )
        for question, answer in given.answers
    )


def _undelivered(stored: list[StoredAnswer]) -> Resume | None:
    answers = [(each.question, each.answer) for each in stored if not each.delivered]
    return Resume(*answers) if answers else None


def _has_breakpoints(call: Call) -> bool:
    graphs = [call.graph, *(graph for _, graph in call.graph.get_subgraphs(recurse=True))]
    return any(
        call.options.get(kind) or any(getattr(graph, f"{kind}_nodes", None) for graph in graphs)
        for kind in ("interrupt_before", "interrupt_after")
    )
