"""The queue of findings, for graphs and savers: mute, shrink, confirm, report."""

import math
from collections.abc import Collection, Iterable
from dataclasses import replace
from enum import IntEnum
from pathlib import Path
from typing import Protocol

from thawline.fuzz.apps import known_issues
from thawline.fuzz.cases.case import Case
from thawline.fuzz.cases.store import path_for
from thawline.fuzz.driver.testbed import Stopped, Testbed
from thawline.fuzz.events import Advanced, Emit, Finished, Found, Notice, verdict_of
from thawline.fuzz.search.budget import Budget
from thawline.fuzz.search.shrink.schedule import ScheduleShrinker
from thawline.models.anomalies import ANOMALIES, Signature
from thawline.models.store.known import KNOWN

_CONSEQUENCES = ("forked-lineage", "lost-write")


class Gravity(IntEnum):
    """What a finding is about. The least comes first."""

    APPROVED_EFFECT = 0
    EFFECT = 1
    NONE = 2


class Suspect(Protocol):
    """A run that failed, and the means to make it smaller."""

    def shrink(self) -> None:
        """What it has gained so far stays, should time run out."""

    def case(self, is_shrunk: bool) -> Case | None:
        """None if it does not fail when it is run again."""


class Findings:
    """Takes each finding from the run that first showed it to its `Found` event, once."""

    def __init__(
        self, testbed: Testbed, budget: Budget, emit: Emit, saver: str | None = None
    ) -> None:
        """`saver` is the one that `thawline gate` tests."""
        self.found: dict[Signature, Found] = {}
        self.waiting: dict[Signature, Suspect] = {}
        self.muted = set(budget.limits.muted)
        self.approved: Collection[str] = ()
        """The effects that an answer sets off."""
        self.shrinking: Signature | None = None
        self.first_failure: float | None = None
        """Seconds into the search."""
        self.doubt = ""
        """Why the search cannot pass, if a failure could not be confirmed."""
        self._testbed = testbed
        self._budget = budget
        self._limits = budget.limits
        self._emit = emit
        self._saver = saver
        self._excused = KNOWN if saver else ()

    def is_known(self, signature: Signature) -> bool:
        return signature in self._limits.known or self.is_excused(signature)

    def is_excused(self, signature: Signature) -> bool:
        """It is a known fault of LangGraph or of its stock saver."""
        return signature in self._excused or signature.subject == known_issues.SUBJECT

    def is_muted(self, signature: Signature) -> bool:
        return signature in self.muted or any(
            muted.circumstances and muted.covers(signature) for muted in self.muted
        )

    def is_waiting(self, signature: Signature) -> bool:
        return signature in self.waiting

    def has_enough(self) -> bool:
        new = sum(not found.known for found in self.found.values())
        return new >= (self._limits.findings or math.inf)

    def add(self, signature: Signature, suspect: Suspect) -> None:
        if self.first_failure is None and not (
            self.is_excused(signature) or (self._saver and self.is_known(signature))
        ):
            self.first_failure = self._budget.seconds()
        self.waiting[signature] = suspect

    def pursue(self, signature: Signature) -> bool:
        """Shrink and report one that waits. False if it could not be confirmed."""
        self.shrinking = signature
        if is_shrunk := signature.subject != known_issues.SUBJECT:  # The docs have its case.
            self.waiting[signature].shrink()
        is_confirmed = self.confirm(signature, is_shrunk)
        self.shrinking = None
        return is_confirmed

    def pursue_all(self, at_least: Gravity = Gravity.NONE) -> None:
        """The gravest first. More may turn up while one is being shrunk."""
        while self.waiting and not self.has_enough():
            gravest = self.gravest(self.waiting)
            if gravest is None or self._gravity(gravest) > at_least:
                return
            self.pursue(gravest)

    def gravest(self, signatures: Iterable[Signature]) -> Signature | None:
        """Of those that wait."""
        waiting = filter(self.is_waiting, signatures)
        return min(
            waiting,
            key=lambda one: (self._gravity(one), ANOMALIES.index(one.anomaly)),
            default=None,
        )

    def _gravity(self, signature: Signature) -> Gravity:
        if not signature.anomaly.endswith("-effect"):
            return Gravity.NONE
        return Gravity.APPROVED_EFFECT if signature.subject in self.approved else Gravity.EFFECT

    def report_unshrunk(self) -> None:
        self.shrinking = None
        try:
            while self.waiting and not self.has_enough():
                self.confirm(min(self.waiting, key=self._gravity), is_shrunk=False)
        except Stopped:
            names = ", ".join(sorted({signature.anomaly for signature in self.waiting}))
            self._note_doubt(f"time ran out before {names} could be confirmed")

    def confirm(self, signature: Signature, is_shrunk: bool, path: Path | None = None) -> bool:
        """Only what fails again on real workers is a finding."""
        suspect = self.waiting[signature]
        case = suspect.case(is_shrunk)
        del self.waiting[signature]
        self.muted.add(signature)
        if case:
            self.report(case, path)
            if (
                path is None
                and isinstance(suspect, ScheduleShrinker)
                and not self.is_known(signature)
            ):
                self._report_consequences(signature, suspect, is_shrunk)
        elif not self.is_excused(signature):
            self._note_doubt(f"a run showed `{': '.join(signature)}`, and not when it was repeated")
        return case is not None

    def _report_consequences(
        self, of: Signature, suspect: ScheduleShrinker, is_shrunk: bool
    ) -> None:
        """A race that repeats an effect mostly forks the thread too. That is one story."""
        for other in suspect.best.signatures:
            is_new = other.anomaly in _CONSEQUENCES and other not in self.muted
            if is_new and not self.has_enough() and (case := suspect.case(is_shrunk, other)):
                self.waiting.pop(other, None)
                self.report(case, consequence_of=of)

    def report(
        self, case: Case, path: Path | None = None, consequence_of: Signature | None = None
    ) -> None:
        # Its file, and its signature in a baseline, are those of the case as it is written.
        case = self._testbed.secrets.withhold(replace(case, seed=self._limits.seed))
        assert case.finding is not None
        signature = case.finding.signature
        self.muted.add(signature)
        if signature in self.found:
            return
        # A case that time cut short still has circumstances that shrinking would have shed.
        known = self.is_known(signature) or (
            not case.shrunk and any(old.covers(signature) for old in self._limits.known)
        )
        if not known and self.first_failure is None:
            self.first_failure = self._budget.seconds()
        path = path or path_for(self._limits.corpus, case, self._saver)
        self.found[signature] = Found(case, path, known, self._budget.seconds(), consequence_of)
        self._emit(self.found[signature])

    def progress(self, runs: int, fingerprints: Collection[int], latest: int) -> Advanced:
        seconds = self._budget.seconds()
        return Advanced(
            runs, len(fingerprints), seconds, len(self.found), self.shrinking, (latest,)
        )

    def conclude(self, doubt: str, why_no_pass: str | None) -> Finished:
        """The verdict, without the counts and the coverage."""
        reason = why_no_pass or ""
        verdict = verdict_of(self.found.values(), reason)
        return Finished(
            verdict,
            reason * (verdict == "inconclusive"),
            self._limits.seed,
            seconds=self._budget.seconds(),
            first_failure_seconds=self.first_failure,
            findings=tuple(self.found.values()),
            shard=self._limits.shard.label,
            doubt=doubt,
            interrupted=self._testbed.interrupted,
        )

    def _note_doubt(self, doubt: str) -> None:
        self.doubt = doubt
        self._emit(Notice(doubt))
