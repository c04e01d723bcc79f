"""Spells out an effect's logical task, and gathers what it came from."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from langgraph.checkpoint.serde.types import TASKS

from thawline.guards._fingerprints import fingerprint
from thawline.guards._marks import Mark
from thawline.guards._origins import Origin
from thawline.guards._tasks import Scope, Step, Task
from thawline.guards._tool_calls import ToolCall, calls_beside, positions_of, sent_tool_call


@dataclass(frozen=True)
class Key:
    turn: str
    description: str
    origins: Mapping[str, Origin]
    """By subject: each list in which the effect has a position, and last the effect itself."""
    follows_edit: bool


def scopes_round(step: Step) -> list[Scope]:
    """One for each task, from the root graph's down to this step's."""
    parent = step.scope.task.parent
    return [*(scopes_round(parent) if parent else ()), step.scope]


def key_of(thread_id: str, step: Step, name: str, number: int, marks: Mapping[str, Mark]) -> Key:
    """`marks` are by namespace, of the checkpoints that the step's tasks started from."""
    scopes, turn = scopes_round(step), marks[""].turn
    by_message = all(mark.history.key_format > 1 for mark in marks.values())
    path: list[str] = []
    branch: list[str | None] = []
    origins: dict[str, Origin] = {}
    steered_from = 0
    for depth, scope in enumerate(scopes):
        task = scope.task
        mark = marks.get(task.graph_namespace)
        branch = [*branch, task.running.checkpoint_ids[task.graph_namespace] if mark else None]
        index, siblings = _place_among_sends(task, by_message)
        if siblings is not None:
            subject = [*path, _segment(task, mark, None, by_message), name]
            origins[json.dumps(subject)] = Origin(branch, siblings=siblings)
        path.append(_segment(task, mark, index, by_message))
        if len(scope.message) > 1 or (scope.message and siblings is None):
            origins[json.dumps([*path, "message", name])] = Origin(
                branch, siblings=fingerprint(scope.message)
            )
        # A tool call says in full what is to be done, so the answers before it do not matter.
        if scope.message or (index is not None and sent_tool_call(task.input)):
            steered_from = depth + 1
    description = json.dumps([thread_id, turn, path, step.scope.tool_call, name, number])
    steering = [marks.get(scope.task.graph_namespace) for scope in scopes[steered_from:]]
    edits = [mark.history.edits for _, mark in sorted(marks.items()) if mark.history.edits]
    origins[description] = Origin(
        branch,
        input=marks[""].history.input,
        edits=sorted(edits),
        route=fingerprint([mark.visits for mark in steering if mark]),
        earlier_answers=[mark.history.answers for mark in steering if mark],
        own_answers=[
            list(map(fingerprint, scope.task.running.answers))
            for scope in scopes[max(steered_from - 1, 0) :]
        ],
        tools=fingerprint([each.tool for each in step.lineage() if each.tool]),
    )
    return Key(turn, description, origins, follows_edit=bool(edits))


def _place_among_sends(task: Task, by_message: bool) -> tuple[int | None, str | None]:
    """The task's position, and a fingerprint of the list in which it has it."""
    if task.send_index is None:
        return None, None
    state = task.running.state()
    sends = {
        index: send.arg
        for index, send in enumerate(state.pop(TASKS, ()))
        if getattr(send, "node", None) == task.graph_node
    }
    # An agent sends only the calls that were not rejected, so their indexes shift.
    own = sent_tool_call(sends.get(task.send_index)) if by_message else None
    message = calls_beside(state, own.get("id")) if own else ()
    positions = {index: _position(message, sent_tool_call(arg)) for index, arg in sends.items()}
    if own and len(set(positions.values()) - {None}) == len(sends):
        return positions[task.send_index], fingerprint(message)
    return task.send_index, fingerprint(sends)


def _position(message: Sequence[ToolCall], call: ToolCall | None) -> int | None:
    positions = positions_of(message, call.get("id")) if call else []
    return positions[0] if len(positions) == 1 else None


def _segment(task: Task, mark: Mark | None, index: int | None, by_message: bool) -> str:
    """Such as `tool1/graph1/sign[0]#2`. Stored keys rest on this spelling: never change it."""
    parent, prefix = task.parent, ""
    if parent and parent.scope.tool_call is not None:
        prefix += f"tool{parent.scope.tool_call}/"
    if parent and task.is_call:
        return f"{prefix}{task.node}({parent.scope.call_number(task.path[2])})"
    if parent and (subgraph := parent.subgraph_number(task.graph_namespace)):
        prefix += f"graph{subgraph}/"
    if mark:
        visits = mark.visits.get(task.graph_node, 0)
        visits += mark.history.skipped.get(task.graph_node, 0) if by_message else 0
    else:
        assert parent, "the root graph has a checkpointer"
        steps = parent.scope.steps[task.graph_namespace, task.graph_node]
        visits = sum(step < task.step for step in steps)
    send = "" if index is None else f"[{index}]"
    handler = "/handler" if task.is_error_handler else ""
    return f"{prefix}{task.graph_node}{send}#{visits + 1}{handler}"
