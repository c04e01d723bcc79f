"""Notices effects of one name that race each other inside a task, and so have no fixed order."""

import asyncio
import threading
from collections import defaultdict
from dataclasses import dataclass
from typing import Any
from weakref import WeakSet

from thawline.guards._modes import running_loop


@dataclass
class _Arrival:
    peers: "WeakSet[asyncio.Task[Any]]"
    """The other tasks that were running the same coroutine function."""
    is_past: bool = False
    """The loop has gone round since."""


class OrderCheck:
    def __init__(self) -> None:
        self._own_thread = None if running_loop() else threading.current_thread()
        self._threads: defaultdict[str, set[threading.Thread]] = defaultdict(set)
        self._arrivals: dict[str, _Arrival] = {}

    def races(self, name: str) -> bool:
        """Call as an effect takes its number."""
        loop = running_loop()
        if task := loop and asyncio.current_task(loop):
            return self._races_on_loop(name, task)
        thread = threading.current_thread()
        # A task on a loop hands even its sequential work to whichever thread is free.
        if self._own_thread and thread is not self._own_thread:
            self._threads[name].add(thread)
        return len(self._threads[name]) > 1

    def _races_on_loop(self, name: str, task: asyncio.Task[Any]) -> bool:
        """Gathered tasks start in order and in one round of the loop. After an await, they race."""
        first = self._arrivals.get(name)
        if first and task in first.peers:
            return first.is_past
        peers = (each for each in asyncio.all_tasks() if _code(each) is _code(task))
        arrival = self._arrivals[name] = _Arrival(WeakSet(peers))
        arrival.peers.discard(task)
        task.get_loop().call_soon(setattr, arrival, "is_past", True)
        return False


def _code(task: asyncio.Task[Any]) -> object:
    return getattr(task.get_coro(), "cr_code", task)
