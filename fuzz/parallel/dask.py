"""Runs batches on Dask workers. They are daemonic, so each runs its batch as a subprocess."""

import io
import logging
import queue
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from thawline.fuzz.errors import InternalError, UsageError
from thawline.fuzz.parallel.job import CODEC, Batch, Job, Message, UsageFault

_CONNECT_SECONDS_MAX = 10
_POLL_SECONDS = 0.25


def _dask() -> Any:
    try:
        import distributed
    except ImportError:
        raise UsageError(
            "--cluster needs Dask: install thawline with its `cluster` extra"
        ) from None
    return distributed


class DaskHost:
    """Gives each worker of a Dask cluster one batch at a time."""

    # Long enough to repay the start of a Postgres, and short enough to lose.
    batch_seconds_max = 120.0

    def __init__(self, address: str) -> None:
        dask = _dask()
        for logger in ("distributed", "distributed.client"):  # They would print tracebacks.
            logging.getLogger(logger).setLevel(logging.CRITICAL)
        if not address.strip():  # Dask would start a cluster of its own.
            raise UsageError("--cluster takes a scheduler's address, such as tcp://10.0.0.5:8786")
        try:
            self._client = dask.Client(address, timeout=_CONNECT_SECONDS_MAX, set_as_default=False)
        except Exception as error:
            raise UsageError(f"cannot reach the Dask scheduler at {address}: {error}") from None
        try:
            self._client.wait_for_workers(1, timeout=_CONNECT_SECONDS_MAX)
        except TimeoutError:
            self._client.close()
            raise UsageError(f"the Dask scheduler at {address} has no workers") from None
        self._name = f"thawline-{secrets.token_hex(6)}"
        self._inbox = dask.Queue(self._name, self._client)
        self._stopping = dask.Event(self._name, self._client)
        self._running: dict[int, tuple[str, Any]] = {}

    def slots(self) -> list[str]:
        with _reaching_the_scheduler():
            return sorted(self._client.nthreads())

    def start(self, slot: str, number: int, batch: Batch) -> None:
        # Pinned, so that Dask does not queue a lost batch behind another worker's own.
        with _reaching_the_scheduler():
            arguments = self._name, number, CODEC.encode(batch)
            future = self._client.submit(_run_batch, *arguments, workers=[slot], pure=False)
        self._running[number] = slot, future

    def receive(self, seconds_max: float) -> list[tuple[int, Message]]:
        slots = self.slots()
        ended = {n: f for n, (slot, f) in self._running.items() if f.done() or slot not in slots}
        with _reaching_the_scheduler():
            messages = [(n, _decode(sent)) for n, sent in self._inbox.get(batch=True)]
            for number, future in ended.items():
                if future.status == "error":
                    failure = f"a Dask worker cannot run thawline: {future.exception()!r}"
                    messages.append((number, UsageFault(failure)))
                messages.append((number, None))
                future.cancel()
                del self._running[number]
        if not messages:
            time.sleep(seconds_max)
        return messages

    def stop(self) -> None:
        with _reaching_the_scheduler():
            self._stopping.set()

    def close(self) -> None:
        with suppress(Exception):
            if self._running and self._client.status == "running":
                self._stopping.set()
            self._client.close(timeout=1)


@contextmanager
def _reaching_the_scheduler() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise InternalError(f"lost the Dask scheduler: {error}") from None


def _decode(sent: bytes) -> Any:
    return CODEC.read(io.BytesIO(sent))


def _run_batch(name: str, number: int, batch: bytes) -> None:
    """On a Dask worker."""
    dask = _dask()
    client = dask.get_client()
    outbox, stopping = dask.Queue(name, client), dask.Event(name, client)
    inbox: queue.SimpleQueue[Message] = queue.SimpleQueue()
    job = Job(_decode(batch), inbox.put)
    try:
        while True:
            with suppress(queue.Empty):
                if (message := inbox.get(timeout=_POLL_SECONDS)) is None:
                    return
                outbox.put((number, CODEC.encode(message)))
            if stopping.is_set():
                job.stop()
    finally:
        job.kill()
