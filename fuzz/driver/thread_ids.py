"""Gives each run a new thread id, so that nothing kept by thread reaches the next run."""

import hashlib
import itertools
import uuid

from thawline.fuzz.config.target import Target, is_users

_numbers = itertools.count()


class ThreadIds:
    """A seeded supply of thread ids."""

    def __init__(self, unique_prefix: str, target: Target) -> None:
        self._can_repeat = is_users(target.app) and not (
            target.allow or target.writable or target.allow_processes
        )
        """All that the app keeps is in the sandbox, so no earlier command has used an id."""
        self._as_uuids = target.server is not None
        """LangGraph's server API takes nothing else."""
        self._prefix, self._numbers = unique_prefix, _numbers
        self.seed(0)

    def seed(self, seed: int) -> None:
        """Call before the first run. An app may hash the id, and go another way."""
        if self._can_repeat:
            self._prefix = f"thawline_{hashlib.sha256(str(seed).encode()).hexdigest()[:12]}"
            self._numbers = itertools.count()

    def new(self) -> str:
        name = f"{self._prefix}_t{next(self._numbers):08}"
        return str(uuid.uuid5(uuid.NAMESPACE_OID, name)) if self._as_uuids else name


def second_id(thread_id: str) -> str:
    """For the run's second thread. It has the same form, and neither holds the other."""
    prefix, is_named, number = thread_id.rpartition("_t")
    return f"{prefix}_u{number}" if is_named else str(uuid.uuid5(uuid.NAMESPACE_OID, thread_id))
