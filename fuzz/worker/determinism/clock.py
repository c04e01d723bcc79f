"""The worker's wall clock and randomness, which repeat from run to run."""

import os
import random
import sys
import uuid

import time_machine

from thawline.fuzz.protocol.control import EPOCH, TICK_SECONDS
from thawline.fuzz.worker.determinism import threads

# The one private of LangGraph that is touched: ids never go below the last one it made, so
# without resetting it a pooled worker would ignore the clock being set back.
_LAST_ID = "_last_v6_timestamp"

_uuid_source = random.Random()


def install() -> None:
    """Call before anything imports `uuid4` by name."""
    uuid.uuid4 = lambda: uuid.UUID(int=_uuid_source.getrandbits(128), version=4)
    os.register_at_fork(after_in_child=_uuid_source.seed)  # An app may name its process by one.


class WallClock:
    """What `time.time` and `datetime.now` give in a worker."""

    def __init__(self) -> None:
        self.now = EPOCH
        self.tick_seconds = 0.0
        self.ticked_seconds = 0.0
        """In this run."""
        self._traveller = time_machine.travel(EPOCH, tick=False).start()

    def set(self, now: float, skew: int) -> None:
        self.now = now
        self._traveller.move_to(now + skew)

    def tick(self) -> None:
        self.ticked_seconds += self.tick_seconds
        self.advance(self.tick_seconds)

    @property
    def without_slow_ticks(self) -> float:
        """Some undisturbed runs take seconds for each gate, which must expire no lock."""
        return self.now - self.ticked_seconds * (self.tick_seconds > TICK_SECONDS)

    def advance(self, seconds: float) -> None:
        self.now += seconds
        self._traveller.shift(seconds)


def last_id_made() -> object:
    """Changes whenever LangGraph makes a checkpoint's id."""
    return vars(sys.modules["langgraph.checkpoint.base.id"])[_LAST_ID]


def reseed(seed: str, variation: int) -> None:
    random.seed(seed)
    _uuid_source.seed(f"uuid {seed}")
    vars(sys.modules["langgraph.checkpoint.base.id"])[_LAST_ID] = None
    threads.restart_numbering(variation)
