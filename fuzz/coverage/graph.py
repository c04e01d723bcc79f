"""The coverage of a search on a graph."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias, get_args

from thawline.fuzz.coverage.races import known_and_tried
from thawline.models.faults import Fault

Kind: TypeAlias = Literal[
    "input",
    "answer",
    "effect",
    "question",
    "tool",
    "reply",
    "invariant",
    "fault",
    "contract",
    "node",
    "connection",
    "search",
]


Source: TypeAlias = Literal["machine", "opening", "exhaustive"]


@dataclass(frozen=True, order=True)
class Goal:
    """One thing that a search is to test."""

    kind: Kind
    name: str
    place: str = ""
    """Tells goals of one name apart, such as the turns in which an effect is to be raced."""


@dataclass(frozen=True)
class Untested:
    """A goal that has not been reached."""

    goal: Goal
    why: str
    """With what to do about it."""
    is_gap: bool = True
    """It stands in the way of a pass."""

    def __str__(self) -> str:
        return f"{self.goal.kind} `{self.goal.name}`: {self.why}"


@dataclass
class Coverage:
    """The nodes, questions, effects and faults that ran, and the goals that are left."""

    nodes: set[str] = field(default_factory=set)
    questions: set[tuple[str, int]] = field(default_factory=set)
    """By node and position."""
    effects: set[str] = field(default_factory=set)
    faults: set[Fault] = field(default_factory=set)
    gates: int = 0
    complete_runs: int = 0
    resumes: int = 0
    accepted_resumes: int = 0
    race_marks: set[int] = field(default_factory=set)
    runs_by_source: dict[Source, int] = field(
        default_factory=lambda: dict.fromkeys(get_args(Source), 0)
    )
    """Without those of shrinking."""
    tested: set[Goal] = field(default_factory=set)
    _wanted: dict[str, Untested] = field(default_factory=dict)
    """What to say of each goal, should it stay untested."""
    plan: str = ""
    """Tells searches of different things apart."""

    def want(self, one: Untested) -> None:
        self._wanted[repr(one.goal)] = one  # Jobs send this as JSON, whose keys are text.

    @property
    def wanted(self) -> dict[Goal, Untested]:
        return {one.goal: one for one in self._wanted.values()}

    @property
    def untested(self) -> list[Untested]:
        """The gaps come first."""
        left = (one for one in self._wanted.values() if one.goal not in self.tested)
        return sorted(left, key=lambda one: not one.is_gap)

    def merge(self, other: "Coverage") -> None:
        """Parts of a search are judged on their union. One may know that a goal is no gap."""
        excused = {key: one for key, one in self._wanted.items() if not one.is_gap}
        runs = {
            name: count + other.runs_by_source[name] for name, count in self.runs_by_source.items()
        }
        for name, theirs in vars(other).items():
            ours = getattr(self, name)
            if isinstance(ours, str):
                setattr(self, name, ours or theirs)
            else:
                setattr(self, name, ours + theirs if isinstance(ours, int) else ours | theirs)
        self._wanted |= excused
        self.runs_by_source = runs

    @property
    def races(self) -> tuple[int, int]:
        """How many are known, and how many of those were run in both orders."""
        return known_and_tried(self.race_marks)

    def why_no_pass(self) -> str | None:
        gaps = [one for one in self.untested if one.is_gap]
        if self.complete_runs and not (self.gates and self.nodes):
            return "no call reached a node of the graph"
        if self.resumes and not self.accepted_resumes:
            return "every resume was refused"
        if gaps:
            return f"untested: {gaps[0]}" + f" (and {len(gaps) - 1} more)" * (len(gaps) > 1)
        return None if self.complete_runs else "no schedule ran to its end"
