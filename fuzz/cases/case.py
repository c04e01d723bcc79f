"""A case: what was run, the moves that were made, and the verdict that they gave."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal, TypeAlias

from thawline.fuzz.config.plan import Level, Plan
from thawline.fuzz.config.target import Target
from thawline.fuzz.protocol.codec import ByType
from thawline.models.anomalies import Contract, Finding
from thawline.models.faults import Fault
from thawline.models.moves import Durability, Move, Schedule, Setup
from thawline.models.store.scenario import Scenario, Step
from thawline.models.values import Json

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
class _Header:
    note: str = ""
    faults: tuple[Fault, ...] = ()
    """Those that its moves need."""
    use_async: bool = False
    verdict: Literal["pass", "fail"]
    finding: Finding | None = None
    shrunk: bool = True
    """False if time ran out first."""
    seed: int | None = None
    versions: dict[str, str] = field(default_factory=dict)
    """Where it was recorded."""
    story: tuple[Line, ...] = ()


@dataclass(frozen=True, kw_only=True)
class GraphCase(_Header):
    """A schedule of calls on a graph."""

    format: int = 2
    """Format 1 lacks some fields, such as `conversation`, and means their defaults."""
    target: Target
    contract: Contract = "exactly-once"
    durability: Durability = "async"
    program: Json = None
    conversation: Json = None
    pause_before: int = 0
    variation: int = 0
    needs: Needs = field(default_factory=Needs)
    moves: tuple[Move, ...]
    stopped_by: str | None = None
    """The guard behind which a replay held. Empty if none did, and None if none was tried."""
    ledger: tuple[str, ...] = ()
    checkpoints: tuple[Stored, ...] = ()
    lineage: tuple[str, ...] = ()
    """Format 1 has the tree of checkpoints as text too, and some cases have only that."""

    @property
    def name(self) -> str:
        return self.target.app

    @property
    def plan(self) -> Plan:
        judged = self.target, self.contract, self.faults, self.needs.pgbouncer
        return Plan(*judged, prefers_async=self.use_async)

    @property
    def schedule(self) -> Schedule:
        drawn = self.durability, self.use_async, self.program, self.conversation, self.pause_before
        return Schedule(Setup(*drawn, self.variation), self.moves)


@dataclass(frozen=True, kw_only=True)
class SaverCase(_Header):
    """A scenario of calls straight to a saver."""

    format: int = 1
    gate: Level
    """The level of `thawline gate` that it belongs to."""
    saver: str
    previous_saver: str | None = None
    moves: tuple[Step, ...]

    @property
    def name(self) -> str:
        return self.saver

    @property
    def schedule(self) -> Scenario:
        return Scenario(self.moves, self.use_async)


Case: TypeAlias = Annotated[GraphCase | SaverCase, ByType]
Cases: TypeAlias = tuple[tuple[Path, Case], ...]


def level_of(case: Case) -> Level:
    """Of a case that `thawline gate` found."""
    if isinstance(case, SaverCase):
        return case.gate
    return "ownership" if case.program is None else "graphs"


def case_size(case: Case) -> tuple[object, ...]:
    """Orders the cases of one finding, the best first, whichever of them came in first."""
    program = case.program if isinstance(case, GraphCase) else None
    sizes = len(repr(program)), len(case.faults), len(case.moves), len(case.story)
    return not case.shrunk, sizes, case.use_async, repr(case.schedule)
