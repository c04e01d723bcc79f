"""What a search has really exercised, and what it has not."""

from dataclasses import dataclass, field

from thawline.fuzz.driver.engine import Played
from thawline.fuzz.search.goals import Goal, reached_by
from thawline.models.checks.facts import node_of
from thawline.models.history import Asked, CallEnded, CallStarted, EffectRan, TaskStarted
from thawline.models.moves import Fault


@dataclass(frozen=True)
class Untested:
    goal: Goal
    why: str
    """With what to do about it."""
    is_gap: bool = True
    """It stands in the way of a pass."""

    def __str__(self) -> str:
        return f"{self.goal.kind} `{self.goal.name}`: {self.why}"


@dataclass
class Coverage:
    nodes: set[str] = field(default_factory=set)
    questions: set[tuple[str, int]] = field(default_factory=set)
    """By node and position."""
    effects: set[str] = field(default_factory=set)
    faults: set[Fault] = field(default_factory=set)
    gates: int = 0
    complete_runs: int = 0
    resumes: int = 0
    accepted_resumes: int = 0
    tested: set[Goal] = field(default_factory=set)
    wanted: dict[Goal, Untested] = field(default_factory=dict)
    """What to say of each goal, should it stay untested."""
    plan: str = ""
    """Tells searches of different things apart."""

    @property
    def untested(self) -> list[Untested]:
        """The gaps come first."""
        left = (one for goal, one in self.wanted.items() if goal not in self.tested)
        return sorted(left, key=lambda one: not one.is_gap)

    def add(self, played: Played) -> None:
        self.tested.update(reached_by(played))
        self.faults |= played.needed
        self.gates += len(played.trace)
        self.complete_runs += played.history.stored is not None
        resumes: set[int] = set()
        for event in played.history.events:
            match event:
                case TaskStarted():
                    self.nodes.add(node_of(event.task))
                case Asked():
                    self.questions.add((node_of(event.question.task), event.question.position))
                case EffectRan():
                    self.effects.add(event.effect.name)
                case CallStarted(kind="resume"):
                    resumes.add(event.call)
                case CallEnded() if event.call in resumes:
                    self.resumes += 1
                    self.accepted_resumes += event.status != "refused"

    def merge(self, other: "Coverage") -> None:
        """Parts of a search are judged on their union. One may know that a goal is no gap."""
        excused = {goal: one for goal, one in self.wanted.items() if not one.is_gap}
        for name, theirs in vars(other).items():
            ours = getattr(self, name)
            if isinstance(ours, str):
                setattr(self, name, ours or theirs)
            else:
                setattr(self, name, ours + theirs if isinstance(ours, int) else ours | theirs)
        self.wanted |= excused

    def why_no_pass(self) -> str | None:
        gaps = [one for one in self.untested if one.is_gap]
        if self.complete_runs and not (self.gates and self.nodes):
            return "no call reached a node of the graph"
        if self.resumes and not self.accepted_resumes:
            return "every resume was refused"
        if gaps:
            return f"untested: {gaps[0]}" + f" (and {len(gaps) - 1} more)" * (len(gaps) > 1)
        return None if self.complete_runs else "no schedule ran to its end"
