"""Which runs may meet a LangGraph bug that has a script in docs/known-issues/."""

from collections.abc import Iterator
from dataclasses import is_dataclass
from importlib.metadata import version

from thawline.models.graph.program import (
    Map,
    Moment,
    Nested,
    Node,
    Parallel,
    Program,
    Work,
    nodes_in,
)
from thawline.models.graph.spec import Channel

IS_BEFORE_1_3 = version("langgraph").startswith("1.2.")


def parts_of(value, kind) -> Iterator:
    """Every `kind` in a program, or in a part of one."""
    if isinstance(value, kind):
        yield value
    if is_dataclass(value) or isinstance(value, tuple):
        for part in value if isinstance(value, tuple) else vars(value).values():
            yield from parts_of(part, kind)


def bugs_in_reach(program: Program, durability: str, abandons_a_turn: bool) -> list[str]:
    works = list(parts_of(program, Work))
    retried_late = [work for work in works if work.fails is Moment.AFTER]
    channels = {program.input, *(node.writes for node in parts_of(program, Node))}
    nodes = () if isinstance(program.main, Work) else nodes_in(program.main)
    reach = {
        "retry_repeats_tasks": any(work.tasks for work in retried_late),
        "parallel_tasks_hide_question": any(
            sum(map(_asks, tasks)) > 1 for work in works for tasks in work.tasks
        ),
        "topic_repeats_writes": Channel.TOPIC in channels and durability != "sync",
        "join_remembers_abandoned_run": abandons_a_turn and any(parts_of(program, Parallel)),
    }
    if IS_BEFORE_1_3:
        reach |= {
            "retry_forgets_answer": any(work.questions for work in retried_late),
            "subgraph_repeats_tasks": any(map(_pauses_beside_a_task, parts_of(program, Nested))),
            "delta_reorders_writes": any(
                concurrent and node.writes is Channel.DELTA for node, concurrent in nodes
            ),
        }
    return [name for name, in_reach in reach.items() if in_reach]


def _asks(part: Work | Nested) -> bool:
    return any(work.questions for work in parts_of(part, Work))


def _pauses_beside_a_task(nested: Nested) -> bool:
    pauses = _asks(nested) or any(node.pause for node in parts_of(nested, Node))
    calls_tasks = any(work.tasks for work in parts_of(nested, Work))
    return pauses and (calls_tasks or any(parts_of(nested, Parallel | Map)))
