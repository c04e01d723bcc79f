"""A case: a target, its settings, some moves, and the verdict that they gave."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from thawline.fuzz.search.plan import Plan
from thawline.fuzz.targets.target import Target
from thawline.models.anomalies import Contract, Finding
from thawline.models.moves import Durability, Fault, Move, Schedule, Setup
from thawline.models.values import Json

FORMAT = 2
"""Format 1 lacks `conversation`, `pause_before` and two settings, and means their defaults."""

CallState: TypeAlias = Literal["", "started", "frozen", "blocked", "killed", "ended"]


@dataclass(frozen=True)
class Line:
    """One line of a story."""

    worker: str
    """Empty for what happens to all."""
    text: str
    mark: Literal["", "effect", "fault", "ending"] = ""
    call: int = 0
    state: CallState = ""
    """What becomes of that call here."""


@dataclass(frozen=True)
class Stored:
    """A checkpoint that the database holds at the end."""

    number: int
    """In the order of the ids."""
    parent: int | None
    step: int
    by: str
    line: int
    """The index of the story's last line before it was saved."""
    subgraph: str = ""
    fate: Literal["", "tip", "lost"] = ""


@dataclass(frozen=True)
class Needs:
    """What must be there for the recorded verdict to hold."""

    versions: dict[str, str] = field(default_factory=dict)
    """A version specifier, such as `>=1.3`, by package."""
    pgbouncer: bool = False


@dataclass(frozen=True, kw_only=True)
class Case:
    format: int = FORMAT
    note: str = ""
    target: Target
    contract: Contract = "exactly-once"
    faults: tuple[Fault, ...] = ()
    """Those that its moves need."""
    durability: Durability = "async"
    use_async: bool = False
    program: Json = None
    conversation: Json = None
    pause_before: int = 0
    needs: Needs = field(default_factory=Needs)
    moves: tuple[Move, ...]
    verdict: Literal["pass", "fail"]
    finding: Finding | None = None
    shrunk: bool = True
    """False if time ran out first."""
    seed: int | None = None
    versions: dict[str, str] = field(default_factory=dict)
    """Where it was recorded."""
    story: tuple[Line, ...] = ()
    lineage: tuple[str, ...] = ()
    ledger: tuple[str, ...] = ()
    checkpoints: tuple[Stored, ...] = ()

    @property
    def plan(self) -> Plan:
        return Plan(self.target, self.contract, self.faults, self.needs.pgbouncer)

    @property
    def schedule(self) -> Schedule:
        drawn = self.durability, self.use_async, self.program, self.conversation, self.pause_before
        return Schedule(Setup(*drawn), self.moves)
