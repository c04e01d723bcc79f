"""Which steps of calls in different processes commute, judged by their gates' labels."""

from collections.abc import Iterable
from enum import Flag, auto


class Touch(Flag):
    """What some steps may do that another process could notice."""

    NOTHING = 0
    READS_CHECKPOINTS = auto()
    WRITES_CHECKPOINTS = auto()
    OWN_SQL = auto()
    """Statements outside any saver call: a guard's, a handler's or a node's."""
    RUNS_NODES = auto()
    EVERYTHING = READS_CHECKPOINTS | WRITES_CHECKPOINTS | OWN_SQL | RUNS_NODES


_READS = ("get_tuple", "get_delta_channel_history")
_WRITES = ("put", "delete_thread")


def touched_by(labels: Iterable[str]) -> Touch:
    touched = Touch.NOTHING
    for label in labels:
        touched |= _touch(label)
    return touched


def _touch(label: str) -> Touch:
    if label.startswith("sql "):
        statement, _, inside = label.partition(" in ")
        if inside.startswith(_READS) and statement.startswith("sql SELECT"):
            return Touch.READS_CHECKPOINTS
        if inside:
            return Touch.WRITES_CHECKPOINTS
        # A commit may end a transaction round a save, and a function may do anything.
        is_plain = len(statement.split(" #")[0].split()) > 2 and "checkpoint" not in statement
        return Touch.OWN_SQL if is_plain else Touch.EVERYTHING
    if label.startswith(_READS):
        return Touch.READS_CHECKPOINTS
    if label.startswith(_WRITES):
        return Touch.WRITES_CHECKPOINTS
    if label.startswith(("node ", "model ", "effect ")):
        return Touch.RUNS_NODES
    return Touch.NOTHING if label == "reply" else Touch.EVERYTHING


def commutes(step: str, following: str, others: Touch) -> bool:
    """Whether the step from the gate `step` to the gate `following` may swap with others' steps.

    Any step may make a checkpoint, whose id comes from the clock and decides which one is the
    tip. So next to calls that save, only a step that provably makes none commutes.
    """
    if following.startswith("sql ") and following.endswith(f" in {step}"):
        return True  # From a saver call's own gate to its first statement, nothing leaves.
    if Touch.WRITES_CHECKPOINTS in others:
        return False
    touch = _touch(step)
    if touch is Touch.READS_CHECKPOINTS:
        return True
    if touch is Touch.WRITES_CHECKPOINTS:
        return not others & (Touch.READS_CHECKPOINTS | Touch.RUNS_NODES)
    if touch is Touch.RUNS_NODES:
        return Touch.RUNS_NODES not in others
    return others is Touch.NOTHING and not step.startswith("chunk")


def leaves_no_trace(step: str, following: str) -> bool:
    """Whether a crash just after this step is the same as a crash just before it."""
    inside = step.partition(" in ")[2] if step.startswith("sql ") else step
    begins_saver_call = following.startswith("sql ") and following.endswith(f" in {step}")
    return begins_saver_call or inside.startswith(_READS)
