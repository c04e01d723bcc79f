"""What a checkpoint and its pending writes say about the tasks that start from it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from langgraph.checkpoint.base import Checkpoint, CheckpointTuple
from langgraph.checkpoint.serde.types import ERROR, INTERRUPT, RESUME, TASKS
from langgraph.types import Interrupt, Send

from thawline.guards._call import Call, namespace_of, with_configurable
from thawline.guards._internals import NULL_TASK_ID, question_id
from thawline.guards._modes import Mode


@dataclass
class TaskRecord:
    questions: list[Interrupt] = field(default_factory=list)
    """The last that it or its children asked. They stay on record after they are answered."""
    answers: list[Any] = field(default_factory=list)
    raised: bool = False
    finished: bool = False


def task_records(saved: CheckpointTuple | None) -> dict[str, TaskRecord]:
    records: dict[str, TaskRecord] = {}
    for task_id, channel, value in (saved.pending_writes or ()) if saved else ():
        if task_id == NULL_TASK_ID:
            continue
        record = records.setdefault(task_id, TaskRecord())
        if channel == INTERRUPT:
            record.questions.extend(value if isinstance(value, Sequence) else [value])
        elif channel == RESUME:
            record.answers = list(value) if isinstance(value, list) else [value]
        elif channel.startswith(ERROR.rstrip("_")):  # An error handler adds a channel of its own.
            record.raised = True
        else:
            record.finished = True
    return records


def shown_questions(saved: CheckpointTuple | None) -> list[Interrupt]:
    records = task_records(saved).values()
    return [question for task in records if not task.finished for question in task.questions]


def answers_taken(saved: CheckpointTuple) -> dict[str, Any]:
    """By question id, where each question has its own: the answers that nodes have on record."""
    prefix = f"{namespace}|" if (namespace := namespace_of(saved.config)) else ""
    return {
        question_id(f"{prefix}{node}:{task_id}", position): answer
        for task_id, task in task_records(saved).items()
        for position, answer in enumerate(task.answers)
        for node in _possible_nodes(saved.checkpoint)
    }


def _possible_nodes(checkpoint: Checkpoint) -> set[str]:
    """A record does not name its node. The channel that triggers a node does."""
    triggers = (name for name in checkpoint["channel_versions"] if ":" in name)
    return {name.rpartition(":")[2] for name in triggers} | sent_to(checkpoint)


def sends_of(checkpoint: Checkpoint) -> list[Send]:
    packets = checkpoint["channel_values"].get(TASKS) or ()
    return [packet for packet in packets if isinstance(packet, Send)]


def sent_to(checkpoint: Checkpoint) -> frozenset[str]:
    return frozenset(packet.node for packet in sends_of(checkpoint))


async def read_tip(mode: Mode, call: Call) -> CheckpointTuple | None:
    tip: CheckpointTuple | None = await mode.call(
        call.graph.checkpointer, "get_tuple", call.tip_config
    )
    return tip


async def read_subgraphs(mode: Mode, call: Call, tip: CheckpointTuple) -> list[CheckpointTuple]:
    """Every checkpoint of the subgraphs that run under the tip's tasks."""
    return await mode.collect(
        call.graph.checkpointer,
        "list",
        with_configurable({}, thread_id=call.thread_id),
        filter={"parents": {"": tip.checkpoint["id"]}},
    )
