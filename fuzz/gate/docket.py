"""The findings so far: which are known, which are new, and when there are enough."""

import hashlib
import re
import time
from dataclasses import replace

from thawline.fuzz.cases.case import Case
from thawline.fuzz.driver.lab import Stopped
from thawline.fuzz.gate.bench import Bench, Trial
from thawline.fuzz.gate.case import GateCase, Level
from thawline.fuzz.gate.events import Brief, Reported, Tell
from thawline.fuzz.gate.judge import circumstances, clause
from thawline.fuzz.gate.recording import record
from thawline.fuzz.gate.shrink import Shrinker, serialisations
from thawline.models.anomalies import Signature
from thawline.models.store.known import KNOWN

_TRIES_MAX = 3


class Enough(Exception):
    """As many new findings as were asked for have been reported."""


class Docket:
    def __init__(self, brief: Brief, tell: Tell) -> None:
        self.reported: dict[Signature, Reported] = {}
        self.doubt = ""
        self.first_failure: float | None = None
        """On the clock of `time.monotonic`."""
        self._brief = brief
        self._tell = tell
        self._muted: set[Signature] = set()

    def is_known(self, signature: Signature) -> bool:
        return signature in KNOWN or signature in self._brief.baseline

    def examine(self, bench: Bench, level: Level, trial: Trial, is_shrunk: bool = False) -> None:
        """Shrink and report whatever `trial` shows that has not been reported yet."""
        undisturbed: list[Trial] | None = None
        for breach in trial.breaches:
            signature, seen_at = breach.finding.signature, time.monotonic()
            if self._is_muted(signature):
                continue
            if is_shrunk and self.is_known(signature):
                self._report(trial, signature, level, seen_at)
                continue
            if clause(signature) in self._muted:
                undisturbed = undisturbed or list(map(bench.attempt, serialisations(trial)))
                if any(one.showing(signature) for one in undisturbed):
                    continue
            self._pursue(bench, level, trial, signature, seen_at)

    def _is_muted(self, signature: Signature) -> bool:
        """The same clause after the same disturbances, or after more of them."""
        return signature in self._muted or any(
            clause(muted) == clause(signature)
            and frozenset() < circumstances(muted) <= circumstances(signature)
            for muted in self._muted
        )

    def _pursue(
        self, bench: Bench, level: Level, trial: Trial, signature: Signature, seen_at: float
    ) -> None:
        self._muted.add(signature)
        # Shrinking on used workers is quick, but may come to lean on what earlier runs left.
        for fresh in (False, True):
            shrinker = Shrinker(bench, signature, trial, fresh)
            try:
                shrinker.shrink()
                again = _repeat(bench, shrinker.best, signature)
            except Stopped:
                self._report(shrinker.best, signature, level, seen_at, shrunk=False)
                raise
            if again:
                self._report(again, signature, level, seen_at)
                return
            if fresh or not _repeat(bench, trial, signature):
                break
        self._muted.discard(signature)
        if signature not in KNOWN:
            self.doubt = f"a run showed `{': '.join(signature)}`, and not when it was repeated"

    def _report(
        self, trial: Trial, signature: Signature, level: Level, seen_at: float, shrunk: bool = True
    ) -> None:
        brief = self._brief
        previous = brief.previous_saver if level == "upgrade" else None
        case = record(trial, trial.showing(signature), level, brief.saver, previous)
        self.add(case.gate, replace(case, shrunk=shrunk, seed=brief.seed), seen_at)

    def add(self, level: Level, case: GateCase | Case, seen_at: float) -> None:
        assert case.finding is not None
        signature, brief = case.finding.signature, self._brief
        self._muted.add(signature)
        if signature in self.reported:
            return
        # A case that time cut short still has circumstances that shrinking would have shed.
        known = self.is_known(signature) or (
            not case.shrunk
            and any(
                clause(old) == clause(signature) and circumstances(old) <= circumstances(signature)
                for old in brief.baseline
            )
        )
        name = re.sub(
            r"\W+", "-", brief.saver.partition(":")[0].rpartition("/")[2].removesuffix(".py")
        )
        digest = hashlib.sha256(repr((brief.saver, tuple(signature))).encode()).hexdigest()[:8]
        path = brief.corpus / f"gate-{name}-{signature.anomaly}-{digest}.json"
        self.reported[signature] = Reported(level, case, path, known)
        self._tell(self.reported[signature])
        if not known:
            self.first_failure = self.first_failure or seen_at
        if sum(not one.known for one in self.reported.values()) >= brief.findings_max:
            raise Enough


def _repeat(bench: Bench, trial: Trial, signature: Signature) -> Trial | None:
    """Two waiters on one row race inside Postgres, so a real finding may need a second try."""
    trials = (bench.attempt(trial.scenario, fresh=True) for _ in range(_TRIES_MAX))
    return next((again for again in trials if again.showing(signature)), None)
