"""Keeps a job's processes on one core. Only one of them runs at a time, and to wake an idle core
for each turn costs a fifth of a run. This bears on speed alone, never on a schedule."""

import os
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

_REVIEW_SECONDS = 0.5
# An app that computes for longer than this between gates may have threads that need more cores.
_SECONDS_PER_GATE_MAX = 0.002
_NAP_SECONDS = 0.0001
_CORE_FIELD = 36  # Of a thread's `stat`, counted from the end of its name.


class SharedCore:
    """Of this process, which may be the user's, it moves only the calling thread."""

    def __init__(self, processes: Callable[[], Iterable[int]]) -> None:
        self._processes = processes
        self._allowed = _cores_allowed()
        self._core: int | None = None
        self._gates = 0
        self._seconds = 0.0

    def note_run(self, gates: int, seconds: float) -> None:
        self._gates += gates
        self._seconds += seconds
        if self._seconds < _REVIEW_SECONDS or len(self._allowed) < 2:
            return
        if self._seconds > self._gates * _SECONDS_PER_GATE_MAX:
            self.release()
        elif (core := self._free_core()) is not None:
            self._core = core
            self.take_in_new()
        self._gates, self._seconds = 0, 0.0

    def take_in_new(self) -> None:
        """A worker that replaces a killed one may not live to see the next review."""
        if self._core is not None:
            self._confine({self._core})

    def release(self) -> None:
        if self._core is not None:
            self._core = None
            self._confine(self._allowed)

    def _free_core(self) -> int | None:
        """The kernel wakes a sleeper where it slept, unless that core is busy and another idle."""
        _move(0, self._allowed)
        time.sleep(_NAP_SECONDS)
        with suppress(OSError, IndexError):
            status = Path("/proc/thread-self/stat").read_bytes()
            return int(status.rpartition(b")")[2].split()[_CORE_FIELD])
        return None

    def _confine(self, cores: set[int]) -> None:
        _move(0, cores)
        for process in self._processes():
            with suppress(OSError):
                for thread in os.listdir(f"/proc/{process}/task"):
                    _move(int(thread), cores)


def _cores_allowed() -> set[int]:
    return os.sched_getaffinity(0) if sys.platform == "linux" else set()


def _move(thread: int, cores: set[int]) -> None:
    if sys.platform == "linux":
        with suppress(OSError):  # It has ended, or a sandbox forbids this.
            os.sched_setaffinity(thread, cores)
