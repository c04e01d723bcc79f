"""Child processes run in real time, so virtual time must not run ahead of them."""

import os
import select
import subprocess
import time
from functools import wraps
from importlib import import_module
from types import SimpleNamespace
from typing import Any

from thawline.fuzz.worker.calls import LiveCall
from thawline.fuzz.worker.determinism.owners import working_for

POLL_SECONDS = 0.005

_children: dict[subprocess.Popen[Any], LiveCall | None] = {}


def running(call: LiveCall | None = None) -> list[subprocess.Popen[Any]]:
    """All of them, or those that `call` started."""
    for child in [child for child in _children if _has_ended(child)]:
        del _children[child]
    return [child for child, parent in _children.items() if call in (None, parent)]


def _has_ended(child: subprocess.Popen[Any]) -> bool:
    """Where it can, it leaves the exit status for the app to collect."""
    if child.returncode is not None or not hasattr(os, "waitid"):
        return child.poll() is not None
    try:
        return os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None
    except ChildProcessError:
        return True


def really_sleep(seconds: float) -> None:
    select.select([], [], [], seconds)


def install() -> None:
    """Call before the clocks are replaced."""
    start = subprocess.Popen.__init__

    @wraps(start)
    def start_and_note(child: Any, *args: Any, **kwargs: Any) -> None:
        start(child, *args, **kwargs)
        running()
        _children[child] = working_for()

    setattr(subprocess.Popen, "__init__", start_and_note)  # noqa: B010
    # Waiting with a timeout then keeps the baton, as waiting without one does.
    vars(subprocess).update(time=SimpleNamespace(sleep=really_sleep), _time=time.monotonic)
    # The virtual clock would not wait for a process that is watched through its descriptor.
    unix = vars(import_module("asyncio.unix_events"))
    unix["can_use_pidfd"] = lambda: False
    watcher = unix.get("_ThreadedChildWatcher") or unix["ThreadedChildWatcher"]
    watcher._do_waitpid = _after_the_child(watcher._do_waitpid)


def _after_the_child(collect: Any) -> Any:
    """asyncio's thread would keep the baton while the child waits for the loop to read a pipe."""

    def collecting(watcher: Any, loop: Any, pid: int, *rest: Any) -> None:
        time.sleep(POLL_SECONDS)
        while any(child.pid == pid for child in running()):
            time.sleep(POLL_SECONDS)
        collect(watcher, loop, pid, *rest)

    return collecting
