"""A gate is a point where a call can be held. Only this file knows how its label is spelt."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, TypeAlias, get_args

GateKind: TypeAlias = Literal[
    "effect",
    "model",
    "node",
    "saver",
    "reply",
    "chunk",
    "sql",
    "redis",
    "request",
    "lock",
    "assignment",
]
GATE_KINDS: tuple[GateKind, ...] = get_args(GateKind)
"""In the order in which a reader finds a story about them easiest to follow."""

STATEMENT_KINDS: tuple[GateKind, ...] = ("sql", "redis", "request")
"""Those of one message to a server."""

CHECKPOINTS = "checkpoints"
"""The resource of every saver call."""

_NUMBERS = re.compile(r" \(step -?\d+\)| #\d+")


@dataclass(frozen=True)
class Gate:
    """The operation that a call is about to do, and where in the graph it stands."""

    kind: GateKind
    name: str = ""
    """The saver's method, the statement's verb, the effect, or the node that a chunk comes from."""
    resource: str = ""
    """What the operation touches: the checkpoints, a table, a key, an address or an effect."""
    writes: bool = False
    task: str = ""
    """The path of its task. For a saver call that is about no task, that of its subgraph."""
    step: int | None = None
    within: "Gate | None" = None
    """The saver call that a statement is part of."""
    occurrence: int = 1
    """Counts the gates of one call that are otherwise alike."""
    contested: bool = False
    """Other work of the same call could go first."""
    makes_id: bool = False
    """The step from here to the next gate made a checkpoint's id."""
    is_http: bool = False
    of_store: bool = False
    """It stands for a whole batch of LangGraph's Store."""

    @property
    def is_statement(self) -> bool:
        return self.kind in STATEMENT_KINDS

    @cached_property
    def label(self) -> str:
        """For people, and for moves. Stored cases name gates by it, so it must not change."""
        place = self.task + f" (step {self.step})" * (self.step is not None)
        match self.kind:
            case "effect" | "model":
                words = [self.kind, self.name or "call", "in", place or "the handler"]
            case "saver" if self.name == "put_writes":
                words = [self.name, "of", place or "the caller"]
            case "saver":
                words = [self.name, place.lstrip()]
            case _:
                words = [self.kind, self.operation, place]
        words += ["in", self.within.label] if self.within else []
        return " ".join(filter(None, words)) + f" #{self.occurrence}" * (self.occurrence > 1)

    @property
    def bare(self) -> "Gate":
        """Without what only a run through it shows."""
        return replace(self, contested=False, makes_id=False)

    @property
    def operation(self) -> str:
        """Such as `INSERT checkpoints`."""
        return f"{self.name} {self.resource}".strip()


def without_numbers(label: str) -> str:
    """Steps and occurrences change with the app, and a stored move has only a label to go by."""
    return _NUMBERS.sub("", label)
