"""Whoever runs the batches of a search, and the crew of this machine's own processes."""

import math
import queue
from typing import Protocol

from thawline.fuzz.nightly.job import Batch, Job, Message


class Crew(Protocol):
    batch_seconds_max: float

    def hands(self) -> list[str]:
        """Those that are there now. Each runs one batch at a time."""

    def start(self, hand: str, number: int, batch: Batch) -> None: ...

    def receive(self, seconds_max: float) -> list[tuple[int, Message]]:
        """By the batch's number. Raises `EngineError` if the whole crew is out of reach."""

    def stop(self) -> None:
        """Have every batch report what it has, and end."""

    def close(self) -> None: ...


class LocalCrew:
    batch_seconds_max = math.inf

    def __init__(self, size: int) -> None:
        self._size = size
        self._jobs: dict[str, Job] = {}
        self._inbox: queue.SimpleQueue[tuple[int, Message]] = queue.SimpleQueue()

    def hands(self) -> list[str]:
        return [f"job {number + 1}" for number in range(self._size)]

    def start(self, hand: str, number: int, batch: Batch) -> None:
        self._jobs[hand] = Job(batch, lambda message: self._inbox.put((number, message)))

    def receive(self, seconds_max: float) -> list[tuple[int, Message]]:
        try:
            return [self._inbox.get(timeout=seconds_max)]
        except queue.Empty:
            return []

    def stop(self) -> None:
        for job in self._jobs.values():
            job.stop()

    def close(self) -> None:
        for job in self._jobs.values():
            job.kill()
