"""The time and the runs that a search has used."""

import math
import time

from thawline.fuzz.config.limits import Limits


class Budget:
    """Counts against the limits."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.runs = 0
        """Those of the search itself, without shrinking."""
        self._began = time.monotonic()
        self.ends_at = self._began + (math.inf if limits.seconds is None else limits.seconds)
        """On the clock of `time.monotonic`."""
        self._runs_max = math.inf if limits.runs is None else limits.runs

    def seconds(self) -> float:
        return time.monotonic() - self._began

    def seconds_left(self) -> float:
        return self.ends_at - time.monotonic()

    def has_runs_left(self) -> bool:
        return self.runs < self._runs_max
