"""Who makes which call of a saver, and where it is held."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from thawline.models.store.ops import Op

PREVIOUS = "P"
"""The worker that has the saver from before an upgrade."""


@dataclass(frozen=True)
class Ask:
    op: Op
    worker: str = "A"
    at: int | None = None
    """Counts the call's gates from 1. A number, unlike a label, fits any saver."""
    then: Literal["freeze", "crash", "partition"] = "freeze"
    do: Literal["ask"] = "ask"


@dataclass(frozen=True)
class Release:
    """Let the oldest call that can move go on, to its end or to its gate `at`."""

    at: int | None = None
    do: Literal["release"] = "release"


@dataclass(frozen=True)
class Kill:
    worker: str = "A"
    do: Literal["kill"] = "kill"


Step: TypeAlias = Ask | Release | Kill


@dataclass(frozen=True)
class Scenario:
    """It ends by itself: all calls are released, and each worker reads everything back."""

    steps: tuple[Step, ...]
    use_async: bool = False

    @property
    def needs_processes(self) -> bool:
        """Whether it takes a store that outlives a worker, or that two workers share."""
        return any(
            isinstance(step, Kill)
            or (isinstance(step, Ask) and (step.worker, step.then) != ("A", "freeze"))
            for step in self.steps
        )


@dataclass(frozen=True)
class SaverTraits:
    """What a saver offers, and so what may be asked of it."""

    methods: frozenset[str] = frozenset()
    """The optional ones that it has."""
    shallow: bool = False
    """It keeps only the latest checkpoint of each namespace."""
    sorts_writes: bool = True
    """LangGraph asks for pending writes in order of task path. Older releases did not."""
    shared: bool = True
    """Two processes reach one store."""
