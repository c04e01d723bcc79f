"""Which questions a thread waits on, and whether an answer is meant for one of them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from langgraph.checkpoint.base import CheckpointTuple
from langgraph.checkpoint.serde.types import ERROR, INTERRUPT, RESUME
from langgraph.types import Command, Interrupt
from pydantic_core import to_jsonable_python

from thawline.guards._call import Call, namespace_of, with_configurable
from thawline.guards._modes import Mode
from thawline.guards._refusals import NotAccepted


class Resume:
    """Answers, each with the question as its caller saw it: `Resume((question, "yes"))`.

    A question that went to a browser and back is rebuilt as `Interrupt(value, id)`.
    """

    def __init__(self, *answers: tuple[Interrupt, Any]) -> None:
        if not answers or not all(
            isinstance(pair, tuple) and len(pair) == 2 and isinstance(pair[0], Interrupt)
            for pair in answers
        ):
            raise TypeError("Resume takes one or more pairs: Resume((interrupt, answer), ...)")
        if len({question.id for question, _ in answers}) < len(answers):
            raise ValueError("Resume got two answers to one question")
        self.answers = answers

    def __repr__(self) -> str:
        return f"Resume({', '.join(map(repr, self.answers))})"


def graph_input(given: Any) -> Any:
    if isinstance(given, Resume):
        return Command(resume={question.id: answer for question, answer in given.answers})
    return given


def same_value(left: Any, right: Any) -> bool:
    """Equal, or equal as JSON: storage and HTTP turn tuples into lists and models into dicts."""
    try:
        if left == right:
            return True
    except ValueError:  # Arrays have no truth value.
        pass
    left_json, right_json = (
        to_jsonable_python(value, bytes_mode="hex", inf_nan_mode="null", fallback=repr)
        for value in (left, right)
    )
    return bool(left_json == right_json)


def is_among(question: Interrupt, others: Iterable[Interrupt]) -> bool:
    # The id is not enough: on langgraph 1.2 all the questions of one node share it.
    return any(
        other.id == question.id and same_value(other.value, question.value) for other in others
    )


@dataclass
class TaskRecord:
    """What a checkpoint's pending writes say about one task."""

    questions: list[Interrupt] = field(default_factory=list)
    """The last that it or its children asked. They stay on record after they are answered."""
    answers_received: int = 0
    raised: bool = False
    finished: bool = False


def task_records(saved: CheckpointTuple | None) -> dict[str, TaskRecord]:
    records: dict[str, TaskRecord] = {}
    for task_id, channel, value in (saved.pending_writes or ()) if saved else ():
        record = records.setdefault(task_id, TaskRecord())
        if channel == INTERRUPT:
            record.questions.extend(value if isinstance(value, Sequence) else [value])
        elif channel == RESUME:
            record.answers_received = len(value) if isinstance(value, list) else 1
        elif channel.startswith(ERROR.rstrip("_")):  # An error handler adds a channel of its own.
            record.raised = True
        else:
            record.finished = True
    return records


def shown_questions(saved: CheckpointTuple | None) -> list[Interrupt]:
    records = task_records(saved).values()
    return [question for task in records if not task.finished for question in task.questions]


async def read_tip(mode: Mode, call: Call) -> CheckpointTuple | None:
    tip: CheckpointTuple | None = await mode.call(
        call.graph.checkpointer, "get_tuple", call.tip_config
    )
    return tip


async def refuse_if_stale(mode: Mode, call: Call) -> None:
    """Refuse an answer whose question is gone, and a continue while a question waits."""
    if isinstance(call.input, Resume):
        shown = shown_questions(await read_tip(mode, call))
        for question, _ in call.input.answers:
            if not is_among(question, shown):
                raise NotAccepted(
                    f"thread {call.thread_id!r} is not waiting on question {question.id}"
                )
    elif call.is_continue and await _waits_for_an_answer(mode, call):
        raise NotAccepted(f"thread {call.thread_id!r} waits for an answer: resume it")


async def _waits_for_an_answer(mode: Mode, call: Call) -> bool:
    tip = await read_tip(mode, call)
    shown, tasks = shown_questions(tip), task_records(tip).values()
    if tip is None or not shown or any(task.raised and not task.finished for task in tasks):
        return False
    # A parent keeps showing its child's question until it stops at another or ends, so a
    # subgraph that has moved on to a static breakpoint still looks as if it were asking.
    answered = [question for task in tasks if task.finished for question in task.questions]
    answered += await _answered_in_subgraphs(mode, call, tip)
    return not all(is_among(question, answered) for question in shown)


async def _answered_in_subgraphs(mode: Mode, call: Call, tip: CheckpointTuple) -> list[Interrupt]:
    saver = call.graph.checkpointer
    nested: list[CheckpointTuple] = await mode.collect(
        saver,
        "list",
        with_configurable({}, thread_id=call.thread_id),
        filter={"parents": {"": tip.checkpoint["id"]}},
    )
    left_behind = {
        (namespace_of(saved.config), saved.parent_config["configurable"]["checkpoint_id"])
        for saved in nested
        if saved.parent_config
    }
    return [
        question
        for saved in nested
        for task in task_records(saved).values()
        if task.finished or (namespace_of(saved.config), saved.checkpoint["id"]) in left_behind
        for question in task.questions
    ]
