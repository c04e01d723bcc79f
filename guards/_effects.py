"""Names each effect by its logical task, the same way on every branch and in every rerun."""

import json
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import psycopg
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs
from langgraph.checkpoint.base import CheckpointTuple, get_checkpoint_id
from langgraph.config import get_config
from langgraph.types import Command

from thawline.guards._call import Call, namespace_of
from thawline.guards._database import Source
from thawline.guards._fingerprints import fingerprint
from thawline.guards._keys import Key, key_of, scopes_round
from thawline.guards._marks import History, Mark, first_mark, next_mark, stored_mark
from thawline.guards._modes import AsyncMode
from thawline.guards._origins import Origins
from thawline.guards._progress import Progress
from thawline.guards._questions import Resume
from thawline.guards._records import read_tip, task_records
from thawline.guards._refusals import ambiguous
from thawline.guards._requests import recognise_request, request_hash
from thawline.guards._saver import Put, PutWrites, Saver, SaverGuard
from thawline.guards._standing import standing_of
from thawline.guards._steering import answers_at, edits_at, is_edit
from thawline.guards._task_tree import HoldBack, TaskTree
from thawline.guards._tasks import Step


@dataclass(frozen=True)
class Run:
    """One pass of a call through its graph."""

    call: Call
    progress: Progress
    tree: TaskTree
    answers: dict[str, list[str]] = field(default_factory=dict)
    """By checkpoint id: those that its tasks are given."""
    subgraphs: defaultdict[str, dict[str, History]] = field(
        default_factory=lambda: defaultdict(dict)
    )
    """By checkpoint id and namespace: what has steered the subgraphs under its tasks."""


@dataclass(frozen=True)
class Effect:
    run: Run
    step: Step
    name: str
    number: int = 0
    """How many of this name came before it in its scope."""


def business_key(name: str, key: object) -> str:
    if key == "":
        raise ValueError(f"the business key of effect {name!r} is empty")
    return json.dumps([name, str(key)])


def node_config() -> RunnableConfig:
    try:
        return get_config()
    except RuntimeError:
        return {}


class EffectGuard(SaverGuard):
    _holds_tasks_back = True

    def __init__(self, connection: Source, **options: Any) -> None:
        super().__init__(connection, **options)
        self._runs: dict[Call | None, Run] = {}
        self._origins = Origins(self._database)

    async def _recognise(self, call: Call) -> None:
        """Keep a request that comes again from starting a turn, and so from getting new keys."""
        if call.request_id:
            await recognise_request(self._mode, call)
        elif call.input is not None and not isinstance(call.input, Resume | Command):
            call.input_hash = fingerprint(call.input)
            if call.is_at_tip and await self._broke_off_after_an_effect(call, call.input_hash):
                call.input = None

    async def _broke_off_after_an_effect(self, call: Call, input_hash: str) -> bool:
        """Whether the last call on the thread had this input, and did."""
        turns = await self._origins.turns_of(call.thread_id, input_hash)
        tip = await read_tip(self._mode, call) if turns else None
        if tip is None or any(task.questions for task in task_records(tip).values()):
            return False
        mark = stored_mark(tip.checkpoint, tip.metadata)
        if mark.turn not in turns or mark.history.answers or mark.history.edits:
            return False
        return (await standing_of(self._mode, call, tip)).can_carry_on

    @asynccontextmanager
    async def _tracking(self, call: Call) -> AsyncIterator[None]:
        progress = Progress(self._mode, call)
        tree = TaskTree(progress)
        handlers: list[Any] = [tree]
        if self._holds_tasks_back and isinstance(self._mode, AsyncMode):
            handlers.append(HoldBack(self._mode, tree, progress))
        config = call.config
        call.config = merge_configs(config, {"callbacks": handlers})
        if call.options.get("durability") == "exit":  # Its effects would never get a checkpoint.
            call.options = {**call.options, "durability": "async"}
        self._runs[call] = Run(call, progress, tree)
        try:
            yield
        finally:
            del self._runs[call]
            call.config = config

    def _unnumbered_effect(self, name: str) -> Effect | None:
        """None outside the nodes of a guarded call."""
        config = node_config()
        run = self._runs.get(self._call_for(config))
        step = run.tree.step_of(config) if run else None
        return Effect(run, step, name) if run and step else None

    def _this_effect(self, name: str) -> Effect:
        """Call on the node's own thread and before any await, so that numbers follow its order."""
        effect = self._unnumbered_effect(name)
        if effect is None:
            raise RuntimeError(
                f"effect {name!r} has no task to be named after: "
                "run it inside a node, and run the graph through this guard"
            )
        if effect.step.scope.order.races(name):
            raise ambiguous(name, "its node starts several of that name in no fixed order")
        for step in effect.step.lineage():
            if reason := step.doubts.get(name) or step.doubts.get(None):
                raise ambiguous(name, reason)
            step.effects.add(name)
        return replace(effect, number=effect.step.next_number(name))

    async def _key_of(self, effect: Effect) -> Key:
        """Raises if the key has been given to what may be another action."""
        call, marks = effect.run.call, await self._stored_marks(effect)
        key = key_of(call.thread_id, effect.step, effect.name, effect.number, marks)
        for subject, origin in key.origins.items():
            try:
                first = await self._origins.first(call.thread_id, key.turn, subject, origin)
            except psycopg.Error as error:
                self._note_failure(call, error)  # It is no error of the app's.
                raise
            if reason := origin.difference(first):
                raise ambiguous(effect.name, reason)
        return key

    async def _stored_marks(self, effect: Effect) -> dict[str, Mark]:
        """By namespace, once the checkpoints that the effect's tasks started from are stored."""
        progress, running = effect.run.progress, effect.step.scope.task.running
        namespaces = {scope.task.graph_namespace for scope in scopes_round(effect.step)}
        ids = {each: running.checkpoint_ids[each] for each in namespaces & progress.namespaces}
        await progress.until(lambda: all(each in progress.marks for each in ids.values()))
        await self._await_stored(effect, set(ids.values()))
        return {namespace: progress.marks[each] for namespace, each in ids.items()}

    async def _await_stored(self, effect: Effect, checkpoint_ids: set[str]) -> None:
        """Otherwise a crash could rerun the effect from other state, or in another turn."""
        progress, task = effect.run.progress, effect.step.scope.task
        await progress.until(lambda: checkpoint_ids <= progress.stored_ids)
        unstored = tuple(progress.unstored_results.values())
        if task.is_call:
            own = tuple(each for each in unstored if each.caller == task.id)
            unstored = task.earlier_results + own
        await progress.until_stored(unstored)

    async def _get_tuple(self, saver: Saver, config: RunnableConfig) -> CheckpointTuple | None:
        saved = await super()._get_tuple(saver, config)
        if run := self._runs.get(self._call_for(config)):
            namespace = namespace_of(config)
            run.progress.namespaces.add(namespace)
            if step := run.tree.step_of(config):
                # A finished subgraph starts no task to count. Its config is that of its caller,
                # but a retry reuses only the numbers of the run that failed.
                (step.latest_child or step).subgraph_number(namespace)
            if saved:
                _note_loaded(run, saved)
        return saved

    async def _put(self, saver: Saver, put: Put) -> RunnableConfig:
        run = self._runs.get(self._call_for(put.config))
        mark = await self._mark_for(saver, put, run)
        if run:
            _note_mark(run, put.config, put.checkpoint["id"], put.metadata, mark)
        config = await super()._put(saver, replace(put, metadata=mark.stamp(put.metadata)))
        if run:
            _note_stored(run.progress, namespace_of(put.config), put.checkpoint["id"], put.metadata)
        return config

    async def _mark_for(self, saver: Saver, put: Put, run: Run | None) -> Mark:
        source, parent_id = put.metadata.get("source"), get_checkpoint_id(put.config) or ""
        parent = run.progress.marks.get(parent_id) if run else None
        if parent is None and parent_id and source != "input":
            saved = await super()._get_tuple(saver, put.config)
            parent = stored_mark(saved.checkpoint, saved.metadata) if saved else None
        if parent is None or source == "input":
            call = run.call if run and not namespace_of(put.config) else None
            turn, input_hash = (request_hash(call), call.input_hash) if call else (None, None)
            return first_mark(put.checkpoint, turn, input_hash)
        mark = next_mark(parent, put.checkpoint, put.metadata)
        history = mark.history.after(edits=is_edit(put) and put.checkpoint["id"])
        if run and source == "loop":
            nested = list(run.subgraphs[parent_id].values())
            history = history.after(answers=run.answers.get(parent_id)).after(
                answers=sorted(each.answers for each in nested if each.answers),
                edits=sorted(each.edits for each in nested if each.edits),
            )
        return replace(mark, history=history)

    async def _put_writes(self, saver: Saver, put: PutWrites) -> None:
        run = self._runs.get(self._call_for(put.config))
        result = run.progress.unstored_results.get(put.task_id) if run else None
        if run is None or result is None:
            await super()._put_writes(saver, put)
            return
        result.arrived = True
        run.progress.announce()
        await super()._put_writes(saver, put)
        result.stored = True
        run.progress.unstored_results.pop(put.task_id, None)
        run.progress.announce()

    def _note_failure(self, call: Call, error: BaseException) -> None:
        super()._note_failure(call, error)
        if run := self._runs.get(call):
            run.progress.announce()


def _note_loaded(run: Run, saved: CheckpointTuple) -> None:
    checkpoint_id = saved.checkpoint["id"]
    if checkpoint_id not in run.progress.marks:  # A node may read the state in mid-run.
        mark = stored_mark(saved.checkpoint, saved.metadata)
        mark = replace(mark, history=mark.history.after(edits=edits_at(saved, run.call)))
        run.answers[checkpoint_id] = answers_at(saved, run.call)
        _note_mark(run, saved.config, checkpoint_id, saved.metadata, mark)
    _note_stored(run.progress, namespace_of(saved.config), checkpoint_id, saved.metadata)


def _note_mark(
    run: Run, config: RunnableConfig, checkpoint_id: str, metadata: Mapping[str, Any], mark: Mark
) -> None:
    namespace = namespace_of(config)
    for parent_namespace, parent_id in metadata.get("parents", {}).items():
        if parent_namespace != namespace:
            run.subgraphs[parent_id][namespace] = mark.history
    run.progress.marks[checkpoint_id] = mark
    run.progress.announce()


def _note_stored(
    progress: Progress, namespace: str, checkpoint_id: str, metadata: Mapping[str, Any]
) -> None:
    progress.stored_ids.add(checkpoint_id)
    progress.stored_steps.add((namespace, metadata.get("step", -1)))
    progress.announce()
