"""The signals that end a command in good order."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any


def stop_signals() -> list[signal.Signals]:
    """Under `nohup`, a hang-up is to be ignored."""
    hears_hang_up = signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN
    return [signal.SIGINT, signal.SIGTERM] + [signal.SIGHUP] * hears_hang_up


@contextmanager
def handling_stop_signals(handler: Callable[..., Any] | signal.Handlers) -> Iterator[None]:
    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in stop_signals():
                restore.callback(signal.signal, number, signal.signal(number, handler))
        yield
