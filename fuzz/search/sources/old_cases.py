"""Replays the cases of the corpus and the baseline as part of a search."""

from dataclasses import replace
from pathlib import Path

from thawline.fuzz.cases.case import Cases, GraphCase
from thawline.fuzz.config.limits import Limits
from thawline.fuzz.events import Emit, Replayed
from thawline.fuzz.search.evaluator import GraphEvaluator
from thawline.fuzz.search.findings import Findings
from thawline.fuzz.search.oracle.learned_model import AppFails
from thawline.fuzz.search.replay import replay_case
from thawline.fuzz.search.shrink.schedule import ScheduleShrinker


class OldCases:
    """A source of schedules. A case that still fails is reported without being shrunk again."""

    def __init__(
        self,
        evaluator: GraphEvaluator,
        cases: Cases,
        limits: Limits,
        findings: Findings,
        emit: Emit,
    ) -> None:
        self.left = [(path, case) for path, case in cases if isinstance(case, GraphCase)]
        self.replays: list[Replayed] = []
        self._evaluator = evaluator
        self._limits = limits
        self._findings = findings
        self._emit = emit

    def step(self) -> bool:
        if not self.left:
            return False
        self._replay(*self.left[0])
        del self.left[0]
        return True

    def _replay(self, path: Path, case: GraphCase) -> None:
        signature = case.finding.signature if case.finding else None
        if signature in self._findings.muted:
            return
        try:
            one = replay_case(self._evaluator, path, case)
        except AppFails as failure:  # The case's conversation may not be one of this search's.
            if self._limits.runs == 0:
                raise
            one = Replayed(path, case, "diverged", str(failure))
        one = replace(one, known=signature in self._limits.known)
        self.replays.append(one)
        self._emit(one)
        if not (isinstance(one.now, GraphCase) and (one.now.finding or one.now.note)):
            return
        summary = self._evaluator.visit(one.now.schedule)  # This queues its findings.
        if signature and signature in summary.signatures and case.shrunk and one.match == "exactly":
            self._findings.add(signature, ScheduleShrinker(self._evaluator, signature, summary, ()))
            is_in_corpus = path.is_relative_to(self._limits.corpus) and not one.known
            self._findings.confirm(signature, is_shrunk=True, path=path if is_in_corpus else None)
