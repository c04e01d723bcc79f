"""What is fuzzed, as plain data that a case can hold."""

from dataclasses import dataclass

from thawline.models.values import Json


@dataclass(frozen=True)
class Target:
    app: str
    """A built-in app's name, or where to import the user's graph from."""
    guard: str = "none"
    saver: str = "postgres"
    inputs: tuple[Json, ...] = ()
    answers: tuple[Json, ...] = ()
