"""Where the batches of a search run, and the host that uses this machine's own processes."""

import math
import queue
from typing import Protocol

from thawline.fuzz.parallel.job import Batch, Job, Message


class JobHost(Protocol):
    """Has slots, and runs one batch at a time in each."""

    batch_seconds_max: float

    def slots(self) -> list[str]:
        """Those that are there now."""

    def start(self, slot: str, number: int, batch: Batch) -> None: ...

    def receive(self, seconds_max: float) -> list[tuple[int, Message]]:
        """By the batch's number. Raises `InternalError` if every slot is out of reach."""

    def stop(self) -> None:
        """Have every batch report what it has, and end."""

    def close(self) -> None: ...


class LocalHost:
    """Runs each batch in a process of this machine."""

    batch_seconds_max = math.inf

    def __init__(self, size: int) -> None:
        self._size = size
        self._jobs: dict[str, Job] = {}
        self._inbox: queue.SimpleQueue[tuple[int, Message]] = queue.SimpleQueue()

    def slots(self) -> list[str]:
        return [f"job {number + 1}" for number in range(self._size)]

    def start(self, slot: str, number: int, batch: Batch) -> None:
        self._jobs[slot] = Job(batch, lambda message: self._inbox.put((number, message)))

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
