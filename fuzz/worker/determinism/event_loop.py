"""Puts asyncio's event loops under the baton and on the virtual clock."""

import asyncio
import selectors
import sys
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context, copy_context
from types import FrameType
from typing import Any, Protocol
from weakref import WeakSet, WeakValueDictionary

from thawline.fuzz.worker.determinism.baton import BATON, Strand, Timer, enclosing_timeouts
from thawline.fuzz.worker.determinism.owners import in_own_task
from thawline.fuzz.worker.determinism.threads import next_serial_number

# How long to wait for a real socket. The baton is kept meanwhile, so that the reply is handled
# at the same point of every run.
SOCKET_WAIT_SECONDS = 4.0

_REPLY_WAIT_SECONDS = 0.5
_DETACHING = ("create_task", "ensure_future", "shield", "BaseEventLoop.create_task")
_PASS_CANCELLATION_ON = ("langgraph", "langchain", "anyio", "thawline.")
_TIMEOUTS = ("reschedule", "wait_for", "_timeout")
_REPEATED_CANCELS_MAX = 200


class Gated(Protocol):
    """A socket that has gates."""

    expects_reply: bool
    """A request has just gone out, and the client reads the reply itself."""

    @property
    def is_served(self) -> bool:
        """thawline reads it, so the kernel is never asked whether it is readable."""

    def has_news(self) -> bool: ...


gated_sockets: "WeakValueDictionary[int, Gated]" = WeakValueDictionary()
made: "WeakSet[Loop]" = WeakSet()
_selectors: "WeakSet[_Selector]" = WeakSet()

_Events = list[tuple[selectors.SelectorKey, int]]


class _Selector(selectors.SelectSelector):
    """Passes the baton on where a selector would block."""

    def __init__(self) -> None:
        super().__init__()
        self._parked: Strand | None = None
        self._pipe: int | None = None
        self._awaited: set[int] = set()
        self._noticed: _Events = []
        _selectors.add(self)

    def register(self, fileobj: Any, events: int, data: Any = None) -> selectors.SelectorKey:
        key = super().register(fileobj, events, data)
        if self._pipe is None:  # The loop's own wake-up pipe comes first.
            self._pipe = key.fd
        elif key.fd not in gated_sockets:
            self._awaited.add(key.fd)
        return key

    def select(self, timeout: float | None = None) -> _Events:
        strand = BATON.strand
        if strand is None:
            return self._ask_kernel(timeout)
        if (events := self._served()) or timeout == 0:
            return events
        # A socket that was just registered is about to speak. An older one may be idle for good.
        self._awaited &= set(self.get_map())
        seconds = SOCKET_WAIT_SECONDS * bool(self._awaited)
        for number, gated in self._gated():
            if gated.expects_reply:
                gated.expects_reply, seconds = False, seconds or _REPLY_WAIT_SECONDS
                self._awaited.add(number)
        if seconds:
            events = self._ask_kernel(seconds)
            self._awaited -= {key.fd for key, _ in events} or set(self._awaited)
            if events:
                return events
        self._parked = strand
        BATON.park(strand)
        events, self._noticed = self._noticed, []
        return events

    def _gated(self) -> list[tuple[int, Gated]]:
        keys = self.get_map().values() if gated_sockets else ()
        return [(key.fd, one) for key in keys if (one := gated_sockets.get(key.fd))]

    def _served(self) -> _Events:
        """A gated socket takes any number of bytes, so it is always writable."""
        found = []
        for number, gated in self._gated():
            key, is_readable = self.get_key(number), gated.is_served and gated.has_news()
            if events := key.events & (selectors.EVENT_WRITE | selectors.EVENT_READ * is_readable):
                found.append((key, events))
        return found

    def _real_keys(self) -> list[selectors.SelectorKey]:
        served = {number for number, gated in self._gated() if gated.is_served}
        return [key for key in self.get_map().values() if key.fd not in served]

    def _ask_kernel(self, seconds: float | None) -> _Events:
        with selectors.PollSelector() as real:
            for key in self._real_keys():
                real.register(key.fd, key.events, key)
            return [(key.data, events) for key, events in real.select(seconds)]

    def wake(self) -> None:
        if self._parked is not None:
            BATON.wake(self._parked)
            self._parked = None

    def listens(self) -> bool:
        return self._parked is not None and len(self._real_keys()) > 1

    def notice(self, seconds: float) -> bool:
        self._noticed = self._ask_kernel(seconds)
        if self._noticed:
            self.wake()
        return bool(self._noticed)


def has_open_sockets() -> bool:
    return any(selector.listens() for selector in _selectors)


def wake_on_sockets(seconds: float) -> bool:
    """For when nothing else can move: a task may await a reply on a connection that it keeps."""
    return any(selector.listens() and selector.notice(seconds) for selector in list(_selectors))


class _Numbered:
    """Hashes by age, so that sets of futures have the same order in every run."""

    _number: int | None = None

    def __hash__(self) -> int:
        if self._number is None:
            self._number = next_serial_number()
        return self._number


class _Future(_Numbered, asyncio.Future[Any]):
    pass


class _Task(_Numbered, asyncio.Task[Any]):
    pass


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _make_task(loop: Any, coro: Any, **options: Any) -> _Task:
    entry = frame = sys._getframe(1)
    while frame.f_back and _module_of(frame).startswith("asyncio"):
        entry, frame = frame, frame.f_back
    is_bare = entry.f_code.co_qualname in _DETACHING and not options.get("context")
    if is_bare and not _module_of(frame).startswith(_PASS_CANCELLATION_ON):
        options["context"] = copy_context()
        options["context"].run(in_own_task.set, True)
    return _Task(coro, loop=loop, **options)


def _classify(timer: Timer) -> None:
    """By who asked for it, since asyncio has one call for sleeps and timeouts alike."""
    frame = sys._getframe(2)
    frame = frame.f_back or frame if frame.f_code.co_name == "call_later" else frame
    name, asker = frame.f_code.co_name, frame.f_back or frame
    if _module_of(asker).startswith("langgraph.") and "timeout" in asker.f_code.co_name:
        timer.kind = "node timeout"
    elif name == "sleep":
        timer.kind = "sleep"
    elif name in _TIMEOUTS and _module_of(frame).startswith(("asyncio", "anyio")):
        pending = (one for one in enclosing_timeouts.get() if not one.is_cancelled())
        enclosing_timeouts.set((*pending, timer))


class Loop(asyncio.SelectorEventLoop):
    """An event loop whose timers follow the virtual clock."""

    def __init__(self, selector: object = None) -> None:
        self._turns = _Selector()
        self._cancels = 0
        self._put_off: list[Callable[[], object]] = []
        super().__init__(self._turns)
        made.add(self)
        self.set_task_factory(_make_task)

    def run_for_good(self) -> None:
        while True:
            # asyncio lets these out of the loop, after it has failed the task that raised them.
            with suppress(SystemExit, KeyboardInterrupt):
                self.run_forever()

    def cancel_scope(self, scope: Any) -> None:
        """A scope cancels its tasks anew in each round of the loop, which would keep the baton."""

        def call_soon(callback: Any, *args: Any, context: Context | None = None) -> asyncio.Handle:
            self._cancels += (is_repeat := getattr(callback, "__self__", None) is scope)
            if is_repeat and self._cancels > _REPEATED_CANCELS_MAX:
                self._put_off.append(callback)
                return asyncio.Handle(callback, args, self)
            return Loop.call_soon(self, callback, *args, context=context)

        vars(self)["call_soon"] = call_soon
        self.call_soon_threadsafe(scope.cancel)

    def create_future(self) -> asyncio.Future[Any]:
        return _Future(loop=self)

    def call_soon_threadsafe(  # type: ignore[override]
        self, callback: Callable[..., object], *args: Any, context: Context | None = None
    ) -> asyncio.Handle:
        handle = self.call_soon(callback, *args, context=context)
        self._cancels = 0
        while self._put_off:
            self.call_soon(self._put_off.pop())
        self._turns.wake()
        return handle

    def call_at(  # type: ignore[override]
        self,
        when: float,
        callback: Callable[..., object],
        *args: Any,
        context: Context | None = None,
    ) -> asyncio.TimerHandle:
        context = context or copy_context()
        handle = asyncio.TimerHandle(when, callback, args, self, context)

        def fire() -> None:
            self.call_soon_threadsafe(
                lambda: handle.cancelled() or callback(*args), context=context
            )

        BATON.timers.append(Timer(when, fire, lambda: handle.cancelled() or self.is_closed()))
        _classify(BATON.timers[-1])
        return handle


def install() -> None:
    """Make `asyncio.run` in an app use such a loop too."""
    for module in (asyncio, asyncio.events):
        vars(module)["new_event_loop"] = Loop
