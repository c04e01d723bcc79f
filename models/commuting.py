"""Which steps of different calls commute, judged by what their gates read and write.

A step is what a call does from one gate up to its next.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Flag, auto

from thawline.models.gates import Gate


class Touch(Flag):
    """What some steps do that another call could notice."""

    NOTHING = 0
    READS_CHECKPOINTS = auto()
    PUBLISHES = auto()
    """Makes rows of its own visible. Two such steps commute, since ids decide what the tip is."""
    LOCKS_WRITES = auto()
    """Takes or frees the rows of a task's writes, which a racing call writes too."""
    MAKES_ID = auto()
    READS_WORLD = auto()
    """Runs the app's code, which may look at what effects have done, or close a connection."""
    CHANGES_WORLD = auto()
    OWN_SQL = auto()
    """A guard's statements, and advisory locks."""
    EVERYTHING = 127


_CONFLICTS = (
    (Touch.READS_CHECKPOINTS, Touch.PUBLISHES),
    (Touch.LOCKS_WRITES, Touch.LOCKS_WRITES),
    (Touch.MAKES_ID, Touch.MAKES_ID),
    (Touch.CHANGES_WORLD, Touch.CHANGES_WORLD | Touch.READS_WORLD),
    (Touch.OWN_SQL, Touch.OWN_SQL),
)
_ANY_WRITE = Touch.READS_CHECKPOINTS | Touch.PUBLISHES | Touch.LOCKS_WRITES


@dataclass(frozen=True)
class Conflicts:
    """The rules for one target."""

    is_stock_saver: bool
    """Each of its calls is one transaction, and each `put` has rows of its own."""
    uses_files: bool
    """It writes or locks files. Those have no gates, so any step of its code may change them."""
    owns_connections: bool = False
    """Its code may close one, which frees that connection's advisory locks without a gate."""

    @property
    def of_ungated_code(self) -> Touch:
        """Such as what a handler does before its first gate, or after the graph's last."""
        return Touch.CHANGES_WORLD if self.uses_files else Touch.NOTHING

    def of_step(self, gate: Gate, following: Gate | None) -> Touch:
        """`following` is the call's next gate, if that is known."""
        touch = Touch.MAKES_ID if gate.makes_id else Touch.NOTHING
        if following and following.within == gate.bare:
            return touch  # Up to its first statement, nothing leaves the process.
        if outer := gate.within or (gate if gate.kind == "saver" else None):
            is_last = not (following and gate.within and following.within == outer)
            return touch | self._of_saver(outer, gate, is_last)
        if gate.kind in ("node", "model", "effect"):
            is_change = gate.kind == "effect" or self.uses_files
            return touch | (Touch.CHANGES_WORLD if is_change else Touch.READS_WORLD)
        if gate.kind == "sql" and gate.resource.startswith(("pg_", "thawline_")):
            # A guard's statement may look at the checkpoints, and the app's code follows it.
            if not gate.resource.startswith("pg_"):
                touch |= Touch.READS_CHECKPOINTS
            elif self.owns_connections:
                touch |= Touch.CHANGES_WORLD
            return touch | Touch.OWN_SQL | self.of_ungated_code
        # A commit may end a transaction round a save. The app's own statement may do anything, with
        # any time that it has read. A reply lets its caller go on while the call still has work.
        is_last_reply = gate.kind == "reply" and not (following or self.uses_files)
        return touch if is_last_reply else Touch.EVERYTHING

    def _of_saver(self, call: Gate, statement: Gate, is_last: bool) -> Touch:
        # A handler goes on once the graph has saved, and it may have no gate of its own.
        after = self.of_ungated_code if is_last else Touch.NOTHING
        after |= Touch.READS_WORLD if is_last and self.owns_connections else Touch.NOTHING
        if not (call.writes or statement.writes):
            return Touch.READS_CHECKPOINTS | after
        if not self.is_stock_saver or call.name not in ("put", "put_writes"):
            return _ANY_WRITE | Touch.OWN_SQL | after
        locks = Touch.LOCKS_WRITES if call.name == "put_writes" else Touch.NOTHING
        return locks | after | (Touch.PUBLISHES if is_last else Touch.NOTHING)

    def of_steps(self, steps: Iterable[Gate | str]) -> Touch:
        """A string is a fault, or a step in the same process, whose globals no gate sees."""
        touched = Touch.NOTHING
        for step in steps:
            touched |= self.of_step(step, None) if isinstance(step, Gate) else Touch.EVERYTHING
        return touched

    def leaves_no_trace(self, gate: Gate, following: Gate) -> bool:
        """Whether a crash just after this step is the same as a crash just before it."""
        lasting = Touch.PUBLISHES | Touch.CHANGES_WORLD | Touch.OWN_SQL | Touch.READS_WORLD
        return not self.of_step(gate, following) & lasting


def commute(one: Touch, other: Touch) -> bool:
    return not any(
        (one & first and other & second) or (one & second and other & first)
        for first, second in _CONFLICTS
    )
