"""Gives every graph that has a node cache the run's own in its place."""

import hashlib
import json
import shutil
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from langgraph.cache.base import BaseCache, FullKey, Namespace
from langgraph.cache.memory import InMemoryCache
from langgraph.pregel import Pregel

from thawline.fuzz.worker.opaque import pack, unpack

_in_memory: InMemoryCache[Any] = InMemoryCache()


is_in_use = False


def install(folder: Path) -> None:
    """On the class, so that it reaches subgraphs and graphs that a node compiles for itself."""
    shared = _FileCache(folder)

    def cache_of(graph: Any) -> BaseCache[Any] | None:
        if (given := vars(graph).get("cache")) is None:
            return None
        # Like the app's own, it belongs to one process or to all.
        own = _in_memory if isinstance(given, InMemoryCache) else shared
        own.serde = given.serde
        return own

    def keep(graph: Any, cache: Any) -> None:
        global is_in_use
        vars(graph)["cache"] = cache
        is_in_use |= cache is not None

    setattr(Pregel, "cache", property(cache_of, keep))  # noqa: B010


def clear() -> None:
    """The files go with the reset of the sandbox."""
    _in_memory.clear()


class _FileCache(BaseCache[Any]):
    """A node cache in files, which all workers share as they would a real one."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._folder = folder

    def get(self, keys: Sequence[FullKey]) -> dict[FullKey, Any]:
        found = {}
        for key in keys:
            if (file := self._path(*key)).exists():
                expiry, value = json.loads(file.read_text())
                if expiry is None or time.time() < expiry:
                    found[key] = unpack(value, self.serde)
        return found

    def set(self, pairs: Mapping[FullKey, tuple[Any, int | None]]) -> None:
        for key, (value, seconds) in pairs.items():
            (file := self._path(*key)).parent.mkdir(parents=True, exist_ok=True)
            expiry = None if seconds is None else time.time() + seconds
            file.write_text(json.dumps((expiry, pack(value, self.serde))))

    def clear(self, namespaces: Sequence[Namespace] | None = None) -> None:
        for folder in [self._folder] if namespaces is None else map(self._path, namespaces):
            shutil.rmtree(folder, ignore_errors=True)

    async def aget(self, keys: Sequence[FullKey]) -> dict[FullKey, Any]:
        return self.get(keys)

    async def aset(self, pairs: Mapping[FullKey, tuple[Any, int | None]]) -> None:
        self.set(pairs)

    async def aclear(self, namespaces: Sequence[Namespace] | None = None) -> None:
        self.clear(namespaces)

    def _path(self, *parts: object) -> Path:
        names = (hashlib.sha256(repr(part).encode()).hexdigest() for part in parts)
        return self._folder.joinpath(*names)
