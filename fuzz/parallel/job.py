"""One batch of a search, in a process of its own with its own Postgres and workers.

Closing its input stops it, which also happens when its parent is killed.
"""

import gc
import math
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import IO, Annotated, Any, TypeAlias

from hypothesis.configuration import set_hypothesis_home_dir

from thawline.fuzz.cases.case import Cases
from thawline.fuzz.config.limits import Limits
from thawline.fuzz.config.plan import Plan, SaverPlan
from thawline.fuzz.driver.testbed import Stopped, Testbed, in_testbed
from thawline.fuzz.errors import Inconclusive, InternalError, UsageError
from thawline.fuzz.events import Advanced, Emit, Finished, SearchEvent
from thawline.fuzz.protocol.codec import ByType, Codec
from thawline.fuzz.savercheck.levels import check_saver
from thawline.fuzz.search.campaign import fuzz

_SECONDS_BETWEEN_ADVANCES = 0.25


@dataclass(frozen=True)
class Batch:
    """All that a process needs in order to search, on a graph or on a saver."""

    plan: Annotated[Plan | SaverPlan, ByType]
    limits: Limits
    cases: Cases = ()
    """To be replayed."""
    dsn: str | None = None
    folder: str = field(default_factory=os.getcwd)
    """Where the target's paths start, on a machine that has this folder."""

    def search(self, testbed: Testbed, emit: Emit) -> Finished:
        if isinstance(self.plan, SaverPlan):
            return check_saver(testbed, self.plan, self.limits, emit, self.cases)
        return fuzz(testbed, self.plan, self.limits, emit, self.cases)


@dataclass(frozen=True)
class UsageFault:
    """A `UsageError` in a job."""

    why: str


Message: TypeAlias = SearchEvent | UsageFault | None
"""None comes last, however the job ended."""

CODEC: Codec[Any] = Codec(Batch | SearchEvent | UsageFault)


class Job:
    """The process of one batch."""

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
            with process.stdout, suppress(OSError, ValueError):
                process.stdin.write(CODEC.encode(batch))
                process.stdin.flush()
                self._sent.set()
                while message := CODEC.read(process.stdout):
                    deliver(message)
        finally:
            self.kill()
            self.stop()
            process.wait()
            deliver(None)


class _Sender:
    """Writes a job's events to its parent, with the counts of many runs as one."""

    def __init__(self, pipe: IO[bytes]) -> None:
        self._pipe = pipe
        self._sent_at = -math.inf
        self._fingerprints: list[int] = []
        self._race_marks: list[int] = []

    def __call__(self, message: Message) -> None:
        if isinstance(message, Advanced):
            self._fingerprints += message.fingerprints
            self._race_marks += message.race_marks
            if message.seconds < self._sent_at + _SECONDS_BETWEEN_ADVANCES:
                return
            message = replace(
                message, fingerprints=tuple(self._fingerprints), race_marks=tuple(self._race_marks)
            )
            self._sent_at, self._fingerprints, self._race_marks = message.seconds, [], []
        with suppress(BrokenPipeError):
            self._pipe.write(CODEC.encode(message))
            self._pipe.flush()


def _stop_when_input_closes() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


def serve() -> None:
    gc.freeze()  # As the command does.
    send = _Sender(os.fdopen(os.dup(1), "wb"))
    os.dup2(2, 1)
    if batch := CODEC.read(sys.stdin.buffer):
        threading.Thread(target=_stop_when_input_closes, daemon=True).start()
        set_hypothesis_home_dir(os.devnull)
        try:
            with suppress(Stopped):
                in_testbed(batch.dsn, lambda testbed: send(batch.search(testbed, send)))
        except UsageError as error:
            send(UsageFault(str(error)))
        except (Inconclusive, InternalError) as error:
            send(Finished("inconclusive", str(error)))
    os._exit(0)  # Its output may have no reader left to flush to.
