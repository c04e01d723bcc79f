"""Which steps of calls in different processes commute, judged by their gates."""

from collections.abc import Iterable
from dataclasses import replace
from enum import Flag, auto

from thawline.models.gates import Gate


class Touch(Flag):
    """What some steps may do that another process could notice."""

    NOTHING = 0
    READS_CHECKPOINTS = auto()
    WRITES_CHECKPOINTS = auto()
    OWN_SQL = auto()
    """Statements outside any saver call: a guard's, a handler's or a node's."""
    RUNS_NODES = auto()
    EVERYTHING = READS_CHECKPOINTS | WRITES_CHECKPOINTS | OWN_SQL | RUNS_NODES


def touched_by(steps: Iterable[Gate | str]) -> Touch:
    """A string is a fault, which may touch anything."""
    touched = Touch.NOTHING
    for step in steps:
        touched |= _touch(step) if isinstance(step, Gate) else Touch.EVERYTHING
    return touched


def _touch(gate: Gate) -> Touch:
    if gate.kind == "saver" or gate.within:
        writes = gate.writes or (gate.within and gate.within.writes)
        return Touch.WRITES_CHECKPOINTS if writes else Touch.READS_CHECKPOINTS
    if gate.kind == "sql" and gate.resource and "checkpoint" not in gate.resource:
        return Touch.OWN_SQL
    if gate.kind in ("node", "model", "effect"):
        return Touch.RUNS_NODES
    # A commit may end a transaction round a save, and an unknown statement may do anything.
    return Touch.NOTHING if gate.kind == "reply" else Touch.EVERYTHING


def commutes(step: Gate, following: Gate, others: Touch) -> bool:
    """Whether the step from the gate `step` to the gate `following` may swap with others' steps.

    Any step may make a checkpoint, whose id comes from the clock and decides which one is the
    tip. So next to calls that save, only a step that provably makes none commutes.
    """
    if _begins_saver_call(step, following):
        return True
    if Touch.WRITES_CHECKPOINTS in others:
        return False
    touch = _touch(step)
    if touch is Touch.READS_CHECKPOINTS:
        return True
    if touch is Touch.WRITES_CHECKPOINTS:
        return not others & (Touch.READS_CHECKPOINTS | Touch.RUNS_NODES)
    if touch is Touch.RUNS_NODES:
        return Touch.RUNS_NODES not in others
    return others is Touch.NOTHING and step.kind != "chunk"


def leaves_no_trace(step: Gate, following: Gate) -> bool:
    """Whether a crash just after this step is the same as a crash just before it."""
    return _begins_saver_call(step, following) or _touch(step) is Touch.READS_CHECKPOINTS


def _begins_saver_call(step: Gate, following: Gate) -> bool:
    """From a saver call's own gate to its first statement, nothing leaves the process."""
    return following.within == replace(step, contested=False)
