"""One batch of a search, in a process of its own with its own Postgres and workers.

Both ends of its pipes are thawline, so they speak pickle. Closing its input stops it, which also
happens when its parent is killed.
"""

import gc
import math
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import IO, TypeAlias

from hypothesis.configuration import set_hypothesis_home_dir

from thawline.fuzz.driver.lab import Stopped, in_lab
from thawline.fuzz.errors import EngineError, Inconclusive, UsageError
from thawline.fuzz.search.budget import Budget
from thawline.fuzz.search.campaign import fuzz
from thawline.fuzz.search.events import Advanced, Finished, SearchEvent
from thawline.fuzz.search.plan import Plan

Message: TypeAlias = SearchEvent | UsageError | None
"""None comes last, however the job ended."""

_SECONDS_BETWEEN_ADVANCES = 0.25


@dataclass(frozen=True)
class Batch:
    plan: Plan
    budget: Budget
    dsn: str | None
    folder: str
    """Where the target's paths start, on a machine that has this folder."""


class Job:
    def __init__(self, batch: Batch, deliver: Callable[[Message], None]) -> None:
        """`deliver` is called from another thread."""
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=batch.folder if os.path.isdir(batch.folder) else None,
            start_new_session=True,  # Or Ctrl-C would reach it twice, and cut its last work short.
        )
        self._sent = threading.Event()
        threading.Thread(target=self._talk, args=(batch, deliver), daemon=True).start()

    def stop(self) -> None:
        """Have it report what it has."""
        assert self._process.stdin is not None
        if not self._sent.is_set():
            self.kill()
        with suppress(OSError):
            self._process.stdin.close()

    def kill(self) -> None:
        self._process.kill()

    def _talk(self, batch: Batch, deliver: Callable[[Message], None]) -> None:
        process = self._process
        assert process.stdin is not None and process.stdout is not None
        try:
            with process.stdout, suppress(EOFError, OSError, ValueError, pickle.UnpicklingError):
                pickle.dump(batch, process.stdin)
                process.stdin.flush()
                self._sent.set()
                while True:
                    deliver(pickle.load(process.stdout))
        finally:
            self.kill()
            self.stop()
            process.wait()
            deliver(None)


class _Sender:
    def __init__(self, pipe: IO[bytes]) -> None:
        self._pipe = pipe
        self._sent_at = -math.inf
        self._fingerprints: list[bytes] = []

    def __call__(self, message: Message) -> None:
        if isinstance(message, Advanced):
            self._fingerprints += message.fingerprints
            if message.seconds < self._sent_at + _SECONDS_BETWEEN_ADVANCES:
                return
            message = replace(message, fingerprints=tuple(self._fingerprints))
            self._sent_at, self._fingerprints = message.seconds, []
        with suppress(BrokenPipeError):
            pickle.dump(message, self._pipe)
            self._pipe.flush()


def _stop_when_input_closes() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


def serve() -> None:
    gc.freeze()  # As the command does.
    send = _Sender(os.fdopen(os.dup(1), "wb"))
    os.dup2(2, 1)
    with suppress(EOFError, pickle.UnpicklingError, Stopped):
        batch: Batch = pickle.load(sys.stdin.buffer)
        threading.Thread(target=_stop_when_input_closes, daemon=True).start()
        set_hypothesis_home_dir(os.devnull)
        try:
            in_lab(batch.dsn, lambda lab: send(fuzz(lab, batch.plan, batch.budget, send)))
        except UsageError as error:
            send(error)
        except (Inconclusive, EngineError) as error:
            send(Finished("inconclusive", str(error)))
    os._exit(0)  # Its output may have no reader left to flush to.
