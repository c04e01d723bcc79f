"""Puts the standard library's locks, threads, executors and sleeps under the baton."""

import _thread
import fcntl
import itertools
import queue
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import Context
from typing import Any

from thawline.fuzz.worker.determinism.baton import BATON, Strand
from thawline.fuzz.worker.determinism.owners import own_call

real_sleep = time.sleep
_real_join = threading.Thread.join
_real_is_alive = threading.Thread.is_alive
_real_executor_init = ThreadPoolExecutor.__init__
_real_future_init = Future.__init__

# The standard default follows the number of cores, which would make schedules differ by machine.
_DEFAULT_POOL_SIZE = 64
_FILE_LOCK_POLL_SECONDS = 0.05

_serial_numbers = itertools.count()
_variation = 0


def next_serial_number() -> int:
    """A future's hash, which decides its place in a set."""
    number = next(_serial_numbers)
    return hash((_variation, number)) if _variation else number


class Lock:
    """A lock whose waiters give up the baton, and get the lock in the order they came."""

    __slots__ = ("__weakref__", "_real", "_waiters")

    def __init__(self) -> None:
        self._real = _thread.allocate_lock()
        self._waiters: list[Strand] = []

    _at_fork_reinit = __init__

    def acquire(self, blocking: bool = True, timeout: float = -1) -> bool:
        if self._real.acquire(False):
            return True
        if not blocking or timeout == 0:
            return False
        strand = BATON.strand
        if strand is None:
            return self._real.acquire(True, timeout)
        self._waiters.append(strand)
        if timeout < 0:
            BATON.park(strand)
            return True
        timed_out = False

        def give_up() -> bool:
            nonlocal timed_out
            if timed_out := strand in self._waiters:
                self._waiters.remove(strand)
            return timed_out

        BATON.park_for(strand, timeout, give_up)
        return not timed_out

    def release(self) -> None:
        if self._waiters:
            BATON.wake(self._waiters.pop(0))
        else:
            self._real.release()

    def locked(self) -> bool:
        return self._real.locked()

    __enter__ = acquire

    def __exit__(self, *_: object) -> None:
        self.release()


def _sleep(seconds: float) -> None:
    strand = BATON.strand
    if strand is None:
        real_sleep(seconds)
    elif seconds > 0:
        BATON.park_for(strand, seconds)
    else:
        BATON.wake(strand)
        BATON.park(strand)


def _polling(lock_file: Callable[..., None]) -> Callable[..., None]:
    """To wait inside the kernel for a frozen call's file lock would hang the worker."""

    def lock(file: Any, operation: int, *more: int) -> None:
        while BATON.strand and not operation & (fcntl.LOCK_NB | fcntl.LOCK_UN):
            try:
                return lock_file(file, operation | fcntl.LOCK_NB, *more)
            except (BlockingIOError, PermissionError):
                _sleep(_FILE_LOCK_POLL_SECONDS)
        return lock_file(file, operation, *more)

    return lock


def _start(thread: Any) -> None:
    strand, context, body = Strand(), BATON.inherited_context(), thread.run
    thread._thawline_ended = ended = threading.Event()

    def run() -> None:
        BATON.join_as(strand)
        try:
            context.run(body)
        finally:
            ended.set()
            BATON.leave()

    thread.run = run
    BATON.start_thread(thread)
    BATON.wake(strand)


def _join(thread: Any, timeout: float | None = None) -> None:
    if ended := getattr(thread, "_thawline_ended", None):
        ended.wait(timeout)
    else:
        _real_join(thread, timeout)


def _is_alive(thread: Any) -> bool:
    ended = getattr(thread, "_thawline_ended", None)
    return not ended.is_set() if ended else _real_is_alive(thread)


class _Jobs:
    """An executor's work. Each job gets its own strand, so that it belongs to its submitter."""

    def __init__(self, size: int) -> None:
        self.free = size
        self.backlog: deque[tuple[Context, Callable[[], None]]] = deque()
        self.unfinished: dict[Future[Any], Lock] = {}
        """Each lock is held until its job has ended."""
        self.closed = False

    def start_next(self) -> None:
        if self.free and self.backlog:
            self.free -= 1
            context, job = self.backlog.popleft()
            context.run(BATON.spawn, job)


def _executor_init(pool: Any, max_workers: int | None = None, *args: Any, **kwargs: Any) -> None:
    size = _DEFAULT_POOL_SIZE if max_workers is None else max_workers
    _real_executor_init(pool, size, *args, **kwargs)
    pool._thawline_jobs = _Jobs(size)


def _submit(pool: Any, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
    jobs: _Jobs = pool._thawline_jobs
    if jobs.closed:
        raise RuntimeError("cannot schedule new futures after shutdown")
    future: Future[Any] = Future()

    def job() -> None:
        if future.set_running_or_notify_cancel():
            try:
                if initializer := getattr(pool, "_initializer", None):
                    initializer(*pool._initargs)
                result = function(*args, **kwargs)
            except BaseException as error:
                future.set_exception(error)
            else:
                future.set_result(result)
        jobs.free += 1
        jobs.unfinished.pop(future).release()  # Only now have the future's callbacks run.
        jobs.start_next()

    jobs.unfinished[future] = Lock()
    jobs.unfinished[future].acquire()
    jobs.backlog.append((BATON.inherited_context(), job))
    jobs.start_next()
    return future


def _shutdown(pool: Any, wait: bool = True, *, cancel_futures: bool = False) -> None:
    jobs: _Jobs = pool._thawline_jobs
    jobs.closed = True
    if cancel_futures:
        for future in list(jobs.unfinished):
            future.cancel()
    call = own_call() if wait and jobs.unfinished else None
    if call:
        call.joining_since = BATON.monotonic
    for running in list(jobs.unfinished.values()) if wait else ():
        running.acquire()
        running.release()
    if call:
        call.joining_since = None


def _future_init(future: Any) -> None:
    _real_future_init(future)
    future._thawline_number = next_serial_number()


class _ThreadingForFutures:
    """No gate lies inside a future's own lock, so that can stay the interpreter's quick one."""

    def Condition(self) -> threading.Condition:
        return threading.Condition(_thread.RLock())

    def __getattr__(self, name: str) -> Any:
        return getattr(threading, name)


def install() -> None:
    """Call before importing anything that keeps a reference to one of these."""
    replacements: list[tuple[Any, str, Any]] = [
        (threading, "Lock", Lock),
        (threading, "_allocate_lock", Lock),
        (threading, "_CRLock", None),
        (threading, "_time", lambda: BATON.monotonic),
        (threading.Thread, "start", _start),
        (threading.Thread, "join", _join),
        (threading.Thread, "is_alive", _is_alive),
        (queue, "SimpleQueue", vars(queue)["_PySimpleQueue"]),
        (queue, "time", lambda: BATON.monotonic),
        (time, "sleep", _sleep),
        (fcntl, "flock", _polling(fcntl.flock)),
        (fcntl, "lockf", _polling(fcntl.lockf)),
        (time, "monotonic", lambda: BATON.monotonic),
        (time, "monotonic_ns", lambda: int(BATON.monotonic * 1e9)),
        (ThreadPoolExecutor, "__init__", _executor_init),
        (ThreadPoolExecutor, "submit", _submit),
        (ThreadPoolExecutor, "shutdown", _shutdown),
        (sys.modules[Future.__module__], "threading", _ThreadingForFutures()),
        # LangGraph walks sets of futures, whose order would otherwise follow memory addresses.
        (Future, "__init__", _future_init),
        (Future, "__hash__", lambda future: future._thawline_number),
    ]
    for owner, name, replacement in replacements:
        setattr(owner, name, replacement)


def restart_numbering(variation: int) -> None:
    global _serial_numbers, _variation
    _serial_numbers, _variation = itertools.count(), variation
