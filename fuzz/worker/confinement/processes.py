"""Without a private view: refuses child processes, and signals to processes that are not ours."""

import multiprocessing.util
import os
import re
import shlex
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from thawline.fuzz.worker.confinement import audit, refusals
from thawline.fuzz.worker.determinism import children

# These ask the system about itself, with programs that only read.
_READING_MODULES = ("platform", "ctypes.util", "uuid")
_SIMPLE_COMMAND = re.compile(r"[\w ./=:,@%+'\"-]+")


_is_own_fork = False


def fork_worker() -> int:
    """A fork that is thawline's own, and not the app's."""
    global _is_own_fork
    _is_own_fork = True
    try:
        return os.fork()
    finally:
        _is_own_fork = False


def refuse_all_but(allowed: Sequence[str]) -> None:
    names = {os.path.basename(name) for name in allowed}

    def check(program: str, words: Sequence[Any] = ()) -> None:
        name = os.path.basename(os.fsdecode(program))
        if name in names or _caller() in _READING_MODULES:
            return
        if name == "sh" and len(words) == 3 and _SIMPLE_COMMAND.fullmatch(os.fsdecode(words[2])):
            name = os.path.basename(os.fsdecode(words[2]).strip().partition(" ")[0])
        if name not in names:
            refusals.refuse(
                f"start {name}",
                f"let it run with --allow-process {shlex.quote(name)}"
                " (this system offers no private view to contain it in)",
            )

    spawn = multiprocessing.util.spawnv_passfds

    def checked_spawn(*args: Any) -> int:
        check("python")
        return spawn(*args)

    vars(multiprocessing.util)["spawnv_passfds"] = checked_spawn  # It raises no event.
    audit.listen(("subprocess.Popen", "os.exec", "os.posix_spawn"), lambda _, a: check(a[0], a[1]))
    audit.listen(["os.system"], lambda _, given: check("sh", ("sh", "-c", given[0])))
    audit.listen(("os.fork", "os.forkpty"), lambda *_: None if _is_own_fork else check("python"))
    audit.listen(("os.kill", "os.killpg"), _check_signal)


def _caller() -> str:
    frame: Any = sys._getframe(1)
    while frame and frame.f_globals.get("__name__", "").startswith(("thawline.", "subprocess")):
        frame = frame.f_back
    return str(frame.f_globals.get("__name__")) if frame else ""


def _check_signal(event: str, arguments: tuple[Any, ...]) -> None:
    pid, number = arguments
    if number and not (pid > 0 and _is_ours(pid)):
        refusals.refuse(f"send a signal to process {pid}", "run where there is a private view")


def _is_ours(pid: int) -> bool:
    """In the workers' session, or a child that has left it. One that has gone is harmless."""
    with suppress(ProcessLookupError):
        return os.getsid(pid) == os.getsid(0) or any(one.pid == pid for one in children.running())
    return True
