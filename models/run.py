"""A finished run."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

from thawline.models.faults import Fault
from thawline.models.gates import Gate
from thawline.models.history import History
from thawline.models.moves import Move
from thawline.models.tools import ToolLeft, ToolsOffered
from thawline.models.values import Json, digest
from thawline.models.view import View

Trace: TypeAlias = tuple[tuple[int, Gate | str], ...]
"""Each gate that was passed, and the name of each fault, with its call."""


@dataclass(frozen=True)
class Run:
    """One schedule as it was played: its history, and what a search needs in order to go on."""

    history: History
    moves: tuple[Move, ...]
    """Those of the schedule that applied."""
    ending: tuple[Move, ...]
    views: tuple[View, ...]
    """After `moves`, then after each routine move of the ending. Empty if the run broke off."""
    needed: frozenset[Fault]
    trace: Trace
    program: Json
    thread_id: str = field(default="", compare=False)
    starts: dict[int, int] = field(default_factory=dict)
    """How long the trace was when each call started."""
    tool_reports: tuple[ToolsOffered | ToolLeft, ...] = ()
    checked_invariants: bool = False
    declared: frozenset[tuple[str, str]] = frozenset()
    """The name of each effect that ran, with the FUNC that declared it, if any."""
    harmless_tools: frozenset[str] = frozenset()
    """Those that only read, or handed off, and so are no effects."""
    real_time_limits: frozenset[str] = frozenset()
    """The address of each Redis, other than the run's own, in which a key got a time limit."""

    versions: dict[str, str] = field(default_factory=dict)
    """Those that only the worker knows."""

    @cached_property
    def fingerprint(self) -> int:
        """Equal for runs that passed the same gates in the same order, under the same faults."""
        spelt = [(call, one.label if isinstance(one, Gate) else one) for call, one in self.trace]
        return digest((self.program, spelt))
