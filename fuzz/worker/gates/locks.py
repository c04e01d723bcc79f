"""Makes a gate of the moment after a saver lets go of one of its own locks.

No SQL statement marks it, yet that is where a cache is filled with what is already stale.
"""

import asyncio
import threading
from typing import Any

from thawline.fuzz.worker.calls import agate, gate
from thawline.models.gates import Gate

_RELEASED = Gate("lock")


class _GatedLock:
    """Wraps a lock, with a gate after each release."""

    def __init__(self, lock: Any) -> None:
        self._lock = lock

    def __getattr__(self, name: str) -> Any:
        return getattr(self._lock, name)

    def __enter__(self) -> Any:
        return self._lock.__enter__()

    def __exit__(self, *error: Any) -> None:
        self._lock.__exit__(*error)
        if error[0] is None:
            gate(_RELEASED)

    async def __aenter__(self) -> Any:
        return await self._lock.__aenter__()

    async def __aexit__(self, *error: Any) -> None:
        await self._lock.__aexit__(*error)
        if error[0] is None:
            await agate(_RELEASED)


def install(saver: object) -> None:
    kinds = (type(threading.Lock()), type(threading.RLock()), asyncio.Lock)
    attributes = getattr(saver, "__dict__", {})
    for name, value in attributes.items():
        if isinstance(value, kinds):
            attributes[name] = _GatedLock(value)
