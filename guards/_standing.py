"""Whether a thread has come to rest, or a call left it in the middle of its work."""

from collections.abc import Callable, Collection
from enum import Enum, auto
from typing import Any

from langgraph.checkpoint.base import CheckpointTuple
from langgraph.types import Interrupt

from thawline.guards._call import Call
from thawline.guards._marks import nodes_that_ran, stored_mark
from thawline.guards._modes import Mode
from thawline.guards._records import TaskRecord, shown_questions, task_records


class Standing(Enum):
    FINISHED = auto()
    ASKING = auto()
    AT_BREAKPOINT = auto()
    UNSAVED = auto()
    """Its tasks are done, but the checkpoint after them is missing."""
    CUT_SHORT = auto()
    UNCLEAR = auto()
    """It was cut short, or stands at a subgraph's breakpoint."""

    @property
    def can_carry_on(self) -> bool:
        """Work is left, and to do it passes no breakpoint that nobody has seen."""
        return self in (Standing.UNSAVED, Standing.CUT_SHORT)


async def standing_of(
    mode: Mode,
    call: Call,
    tip: CheckpointTuple | None,
    is_answered: Callable[[Interrupt], bool] = lambda question: False,
) -> Standing:
    if tip is None:
        return Standing.FINISHED
    tasks, records = (await mode.call(call.graph, "get_state", tip.config)).tasks, task_records(tip)
    if not tasks:
        return Standing.FINISHED
    unfinished = [task for task in tasks if not records.get(task.id, TaskRecord()).finished]
    if not unfinished:
        return Standing.UNSAVED
    is_asking = all(records.get(task.id, TaskRecord()).questions for task in unfinished)
    if is_asking and not any(map(is_answered, shown_questions(tip))):
        return Standing.ASKING
    if not records and await _is_breakpoint(mode, call, tip, [task.name for task in tasks]):
        return Standing.AT_BREAKPOINT
    return Standing.UNCLEAR if subgraphs_have_breakpoints(call.graph) else Standing.CUT_SHORT


def subgraphs_have_breakpoints(graph: Any) -> bool:
    return any(
        getattr(subgraph, f"interrupt_{side}_nodes", None)
        for _, subgraph in graph.get_subgraphs(recurse=True)
        for side in ("before", "after")
    )


async def _is_breakpoint(mode: Mode, call: Call, tip: CheckpointTuple, upcoming: list[str]) -> bool:
    if _stops(call, "before", set(upcoming) - {"__start__"}):
        return True
    if not tip.parent_config or not _breakpoints(call, "after"):
        return False
    parent = await mode.call(call.graph.checkpointer, "get_tuple", tip.parent_config)
    if parent is None:
        return False
    mark = stored_mark(parent.checkpoint, parent.metadata)
    return _stops(call, "after", nodes_that_ran(mark, tip.checkpoint, tip.metadata))


def _stops(call: Call, side: str, nodes: Collection[str]) -> bool:
    breakpoints = _breakpoints(call, side)
    return any(breakpoints == "*" or node in breakpoints for node in nodes)


def _breakpoints(call: Call, side: str) -> Any:
    return call.options.get(f"interrupt_{side}") or getattr(call.graph, f"interrupt_{side}_nodes")
