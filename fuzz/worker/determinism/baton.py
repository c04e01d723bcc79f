"""The baton: of all the threads in a worker, only the one that holds it runs."""

import _thread
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import Context, ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from thawline.fuzz.worker.determinism.owners import current_owner, own_call, working_for

if TYPE_CHECKING:
    from thawline.fuzz.worker.calls import LiveCall

_start_real_thread = threading.Thread.start


class Strand:
    """A thread that takes turns."""

    def __init__(self) -> None:
        self.turn = _thread.allocate_lock()
        self.turn.acquire()
        self.job: Callable[[], object] | None = None


@dataclass(eq=False)
class Timer:
    """A wait on the virtual clock. It ends only when the scheduler fires it."""

    deadline: float
    fire: Callable[[], object]
    is_cancelled: Callable[[], bool] = lambda: False
    call: "LiveCall | None" = field(default_factory=working_for)
    of_actor: bool = field(default_factory=lambda: own_call() is None)
    set_at: float = field(default_factory=lambda: BATON.monotonic)
    kind: Literal["sleep", "node timeout", "other"] = "other"
    branch: str = field(default_factory=lambda: BATON.current_branch())


enclosing_timeouts: ContextVar[tuple[Timer, ...]] = ContextVar("thawline_timeouts", default=())
"""Those that the running task has set round itself, or that were round it when it was made."""


class _Local(threading.local):
    strand: Strand | None = None


class Baton:
    """A lock that is passed on in a fixed order, whenever its holder waits."""

    def __init__(self) -> None:
        self.monotonic: float = 1000.0
        self.timers: list[Timer] = []
        self.current_branch: Callable[[], str] = lambda: ""
        self._local = _Local()
        self._ready: deque[Strand] = deque()
        self._spare: list[Strand] = []
        self._control = Strand()
        self._failure: Exception | None = None
        self._step: Callable[[], bool] = lambda: False

    @property
    def strand(self) -> Strand | None:
        """The calling thread, or None if it does not take turns."""
        return self._local.strand

    @property
    def spare_threads(self) -> int:
        return len(self._spare)

    def forget_threads(self) -> None:
        """After a fork, which only the calling thread survives."""
        self._spare.clear()

    @property
    def others_are_ready(self) -> bool:
        return bool(self._ready)

    def run(self, step: Callable[[], bool]) -> None:
        """Let strands run. Whenever none can, call `step`, until it has nothing more to do."""
        self._step = step
        self._hand_over(self._control)
        if self._failure:
            raise self._failure

    def wake(self, strand: Strand) -> None:
        self._ready.append(strand)

    def park(self, strand: Strand) -> None:
        """Give up the baton until `wake`."""
        self._hand_over(strand)

    def park_for(
        self, strand: Strand, seconds: float, on_timeout: Callable[[], bool] | None = None
    ) -> None:
        """Also wake after `seconds`, unless `on_timeout` says that somebody else did."""

        def fire() -> None:
            if on_timeout is None or on_timeout():
                self.wake(strand)

        timer = Timer(self.monotonic + seconds, fire, kind="other" if on_timeout else "sleep")
        self.timers.append(timer)
        self.park(strand)
        if timer in self.timers:
            self.timers.remove(timer)

    def spawn(self, job: Callable[[], object]) -> None:
        """Run `job` on a strand of its own, for the current call."""
        if self._spare:
            strand = self._spare.pop()
        else:
            strand = Strand()
            self.start_thread(threading.Thread(target=self._serve, args=(strand,), daemon=True))
        context = self.inherited_context()
        strand.job = lambda: context.run(job)
        self.wake(strand)

    def inherited_context(self) -> Context:
        context = Context()
        context.run(current_owner.set, current_owner.get())
        return context

    def start_thread(self, thread: threading.Thread) -> None:
        # `Thread.start` waits for the new thread, which does not take turns yet.
        with self._standing_aside():
            _start_real_thread(thread)

    def join_as(self, strand: Strand) -> None:
        """Called by a new thread: wait for the first turn."""
        strand.turn.acquire()
        self._local.strand = strand

    def leave(self) -> None:
        """Called by a thread that is about to end."""
        self._local.strand = None
        self._next().turn.release()

    def _serve(self, strand: Strand) -> None:
        self.join_as(strand)
        while True:
            assert strand.job is not None
            strand.job()
            strand.job = None
            self._spare.append(strand)
            self.park(strand)

    def _hand_over(self, strand: Strand) -> None:
        following = self._next()
        if following is not strand:
            following.turn.release()
            strand.turn.acquire()

    def _next(self) -> Strand:
        # The thread that parks takes the scheduler's step itself, which saves two switches.
        while not self._ready:
            try:
                if not self._step():
                    return self._control
            except Exception as failure:  # Ours, so it must not surface in the app's thread.
                self._failure = failure
                return self._control
        return self._ready.popleft()

    @contextmanager
    def _standing_aside(self) -> Iterator[None]:
        strand, self._local.strand = self._local.strand, None
        try:
            yield
        finally:
            self._local.strand = strand


BATON: Baton = Baton()
