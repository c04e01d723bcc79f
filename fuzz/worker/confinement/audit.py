"""One audit hook for all listeners, since Python calls each hook for every event."""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

Listener = Callable[[str, tuple[Any, ...]], None]

_listeners: defaultdict[str, list[Listener]] = defaultdict(list)


def listen(events: Iterable[str], listener: Listener) -> None:
    """An error that `listener` raises stops the operation before it happens."""
    if not _listeners:
        sys.addaudithook(_hook)
    for event in events:
        _listeners[event].append(listener)


def _hook(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _listeners:
        for listener in _listeners[event]:
            listener(event, arguments)
