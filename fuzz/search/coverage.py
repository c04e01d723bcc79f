"""What a search has really exercised."""

from dataclasses import dataclass, field

from thawline.fuzz.driver.engine import Played
from thawline.models.checks.facts import node_of
from thawline.models.history import Asked, CallEnded, CallStarted, EffectRan, TaskStarted
from thawline.models.moves import Fault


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

    def add(self, played: Played) -> None:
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

    def why_nothing_was_tested(self) -> str | None:
        if not self.complete_runs:
            return "no schedule ran to its end"
        if not self.gates or not self.nodes:
            return "no call reached a node of the graph"
        if self.resumes and not self.accepted_resumes:
            return "every resume was refused"
        return None
