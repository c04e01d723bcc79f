"""What the campaign asks of each source of schedules."""

from typing import Protocol


class Source(Protocol):
    """Chooses schedules and has the evaluator visit them, which tells the campaign of findings."""

    def step(self) -> bool:
        """Do one small piece of work. False if there is none for now."""
