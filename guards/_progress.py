"""How far a run's background saves have got, so that an effect can wait for them."""

import threading
import time
from collections.abc import Callable, Collection
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from thawline.guards._call import CALL_KEY, Call, with_configurable
from thawline.guards._marks import Mark
from thawline.guards._modes import Mode
from thawline.guards._refusals import OutcomeUnknown

# Far longer than any healthy save. It only keeps a save that never comes from hanging the call.
_PATIENCE_SECONDS = 300.0

# Time for a result to get from its pool's queue to the saver. It only spares a second write.
_ARRIVAL_SECONDS = 0.05


@dataclass(eq=False)
class TaskResult:
    """What a `@task` returned, on its way to the saver."""

    task_id: str
    caller: str
    """The id of the task that called it."""
    namespace: str
    checkpoint_id: str
    writes: list[tuple[str, Any]]
    arrived: bool = False
    stored: bool = False


class Progress:
    def __init__(self, mode: Mode, call: Call) -> None:
        self.namespaces: set[str] = set()
        """Of the graphs that save checkpoints: all but those with `checkpointer=False`."""
        self.marks: dict[str, Mark] = {}
        """By checkpoint id, from the moment that the saver is handed the checkpoint."""
        self.stored_ids: set[str] = set()
        self.stored_steps: set[tuple[str, int]] = set()
        self.unstored_results: dict[str, TaskResult] = {}
        """By task id."""
        self._mode = mode
        self._call = call
        self._changed: Future[None] = Future()
        self._swap_lock = threading.Lock()

    def announce(self) -> None:
        with self._swap_lock:
            changed, self._changed = self._changed, Future()
        changed.set_result(None)

    async def within(self, seconds: float, condition: Callable[[], bool]) -> bool:
        """Wait for `condition`, but no longer than `seconds` or than the first failed save."""
        deadline = time.monotonic() + seconds
        while True:
            changed = self._changed
            if condition():
                return True
            remaining = deadline - time.monotonic()
            if remaining <= 0 or self._call.failure:
                return False
            await self._mode.wait(changed, remaining)

    async def until(self, condition: Callable[[], bool]) -> None:
        met = await self.within(_PATIENCE_SECONDS, condition)
        if self._call.failure:
            raise self._call.failure
        if not met:
            raise OutcomeUnknown(
                "an effect waited in vain for its checkpoint to be saved; "
                "does a node run its subgraph with durability='exit'?"
            )

    async def until_stored(self, results: Collection[TaskResult]) -> None:
        await self.within(_ARRIVAL_SECONDS, lambda: all(each.arrived for each in results))
        # Tasks and their saves share one pool, so a save may be queued behind the task that waits
        # for it. The saver ignores a write that it already has.
        for result in results:
            if not result.arrived:
                await self._save(result)
        await self.until(lambda: all(each.stored for each in results))

    async def _save(self, result: TaskResult) -> None:
        config = with_configurable(
            {},
            thread_id=self._call.thread_id,
            checkpoint_ns=result.namespace,
            checkpoint_id=result.checkpoint_id,
            **{CALL_KEY: self._call.token},
        )
        saver = self._call.graph.checkpointer
        await self._mode.call(saver, "put_writes", config, result.writes, result.task_id)
