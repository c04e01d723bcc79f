"""Lets one coroutine serve both sync and async calls."""

from collections.abc import Coroutine
from typing import Any, TypeVar, cast

Result = TypeVar("Result")


def without_a_loop(work: Coroutine[Any, Any, Result]) -> Result:
    """Run a coroutine that never suspends, because it calls only sync methods."""
    try:
        work.send(None)
    except StopIteration as stop:
        return cast(Result, stop.value)
    raise TypeError("a sync method waited for an event loop")
