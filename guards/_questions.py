"""Whether an answer is meant for a question that its thread waits on."""

from collections.abc import Iterable
from typing import Any

from langgraph.checkpoint.base import CheckpointTuple
from langgraph.types import Command, Interrupt

from thawline.guards._call import Call, namespace_of
from thawline.guards._internals import QUESTION_IDS_DIFFER
from thawline.guards._modes import Mode
from thawline.guards._records import (
    answers_taken,
    read_subgraphs,
    read_tip,
    shown_questions,
    task_records,
)
from thawline.guards._refusals import NotAccepted
from thawline.guards._standing import subgraphs_have_breakpoints
from thawline.guards._wire import same_value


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


def is_among(question: Interrupt, others: Iterable[Interrupt]) -> bool:
    """A payload may change each time that its node runs, so it counts only where ids fall short."""
    return any(
        other.id == question.id and (QUESTION_IDS_DIFFER or same_value(other.value, question.value))
        for other in others
    )


async def refuse_if_stale(mode: Mode, call: Call) -> None:
    """Refuse an answer whose question is gone, and a continue while a question waits.

    An answer that its node already has is taken out of the call, which then only carries on.
    """
    if isinstance(call.input, Resume):
        tip = await read_tip(mode, call)
        asking = _Asking(mode, call, tip)
        new = [pair for pair in call.input.answers if await asking.needs(*pair)]
        call.input, call.checked_tip = Resume(*new) if new else None, tip
    elif call.is_continue and await _Asking(mode, call, await read_tip(mode, call)).waits():
        raise NotAccepted(f"thread {call.thread_id!r} waits for an answer: resume it")


class _Asking:
    """The questions of a thread's tip. LangGraph goes on showing some that have been answered."""

    def __init__(self, mode: Mode, call: Call, tip: CheckpointTuple | None) -> None:
        self._mode = mode
        self._call = call
        self._tip = tip
        self._shown = shown_questions(tip)
        self._nested: list[CheckpointTuple] | None = None

    async def needs(self, question: Interrupt, answer: Any) -> bool:
        """False if the node has this very answer. Raises if the answer is stale."""
        thread_id, graph = self._call.thread_id, self._call.graph
        if not await self._shows(question) or (
            subgraphs_have_breakpoints(graph) and is_among(question, await self._left_behind())
        ):
            raise NotAccepted(f"thread {thread_id!r} is not waiting on question {question.id}")
        # Given again, LangGraph would hand an answer to the node's next question.
        taken = await self._taken(in_subgraphs=any(graph.get_subgraphs()))
        if question.id in taken and not same_value(taken[question.id], answer):
            raise NotAccepted(
                f"question {question.id} already has another answer: continue thread {thread_id!r}"
            )
        return question.id not in taken

    async def waits(self) -> bool:
        tasks = task_records(self._tip).values()
        if not self._shown or any(task.raised and not task.finished for task in tasks):
            return False
        answered, taken = await self._left_behind(), await self._taken(in_subgraphs=True)
        return not all(each.id in taken or is_among(each, answered) for each in self._shown)

    async def _shows(self, question: Interrupt) -> bool:
        if is_among(question, self._shown):
            return True
        if all(each.id != question.id for each in self._shown):
            return False
        # Questions share an id only if they are one task's. Before any answer, there is one.
        return not any(
            task.answers and any(each.id == question.id for each in task.questions)
            for saved in await self._checkpoints(in_subgraphs=True)
            for task in task_records(saved).values()
        )

    async def _taken(self, *, in_subgraphs: bool) -> dict[str, Any]:
        checkpoints = await self._checkpoints(in_subgraphs) if QUESTION_IDS_DIFFER else ()
        return {id: answer for saved in checkpoints for id, answer in answers_taken(saved).items()}

    async def _left_behind(self) -> list[Interrupt]:
        """A parent shows its child's question until it stops at another or ends."""
        checkpoints = await self._checkpoints(in_subgraphs=True)
        parents = {
            (namespace_of(saved.config), saved.parent_config["configurable"]["checkpoint_id"])
            for saved in checkpoints
            if saved.parent_config
        }
        return [
            question
            for saved in checkpoints
            for task in task_records(saved).values()
            if task.finished or (namespace_of(saved.config), saved.checkpoint["id"]) in parents
            for question in task.questions
        ]

    async def _checkpoints(self, in_subgraphs: bool) -> list[CheckpointTuple]:
        assert self._tip is not None
        if in_subgraphs and self._nested is None:
            self._nested = await read_subgraphs(self._mode, self._call, self._tip)
        return [self._tip, *(self._nested or ())]
