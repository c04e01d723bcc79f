"""Runs the state machine in seeded batches. Between two, its guidance takes in what was learnt."""

from contextlib import suppress

import hypothesis
from hypothesis import Phase
from hypothesis.errors import Unsatisfiable
from hypothesis.stateful import run_state_machine_as_test

from thawline.fuzz.search.budget import Budget
from thawline.fuzz.search.cache import RunSummary
from thawline.fuzz.search.evaluator import GraphEvaluator
from thawline.fuzz.search.findings import Findings
from thawline.fuzz.search.setups import Setups
from thawline.fuzz.search.sources.example import FREE, Example, Ground
from thawline.fuzz.search.sources.guidance import Guidance, Place, key_of
from thawline.fuzz.search.sources.machine import Diverged, ThreadMachine
from thawline.models.anomalies import Anomaly
from thawline.models.moves import Schedule
from thawline.strategies import seeding
from thawline.strategies.moves import VARIATIONS

# After ten examples Hypothesis turns to small variations of earlier ones.
_EXAMPLES = 8
_STEPS_MAX = 9
# Each of these comes into use some batches after the one before, so that a search begins narrow.
_SLACKS = (0, 0, 0, 0, 0, 1, 0, 0, 1, FREE, 2, FREE)
_BATCHES_PER_SLACK = 2
_BATCHES_PER_VARIATION = 3
_BATCHES_PER_PAUSE = 5
# A batch of drawn programs is long, since it starts with the smallest.
_PROGRAMS = 150
_STEPS_PER_PROGRAM = 5
# Hypothesis does the first shrinking. Past this much work, the shrinker is quicker. A step that
# the cache answers costs about a fortieth of a run.
_SHRINK_RUNS_MAX = 15
_STEPS_PER_RUN = 40


class _BatchOver(KeyboardInterrupt):
    """Gets out of Hypothesis, which has no budget but a count of examples."""


class Batches:
    """The source of all schedules past the opening."""

    def __init__(
        self,
        evaluator: GraphEvaluator,
        setups: Setups,
        guidance: Guidance,
        seed: int,
        budget: Budget,
        findings: Findings,
    ) -> None:
        self._evaluator = evaluator
        self._guidance = guidance
        self._setups = setups.with_programs()
        self._beginnings = [(one, Place(key_of(one), rank)) for one, rank in setups.beginnings()]
        self._seed = seed
        self._budget = budget
        self._findings = findings
        self._batch = 0
        self._shrink_runs = 0.0
        self._error: Exception | None = None

    def step(self) -> bool:
        """One batch, up to its first finding. False if it got to no new schedule."""
        self._batch, self._shrink_runs = self._batch + 1, 0
        batch, beginnings = self._batch, self._beginnings
        variation = VARIATIONS[hash((self._seed, batch)) % len(VARIATIONS)]
        ground = Ground(
            self._evaluator,
            self._guidance,
            self._setups,
            beginnings,
            _SLACKS[: 1 + batch // _BATCHES_PER_SLACK] if beginnings else _SLACKS,
            variation if batch % _BATCHES_PER_VARIATION == 0 else 0,
            bool(self._evaluator.first_runs) and batch % _BATCHES_PER_PAUSE == 0,
            self._visit,
        )
        examples, steps = (_EXAMPLES, _STEPS_MAX) if beginnings else (_PROGRAMS, _STEPS_PER_PROGRAM)
        settings = seeding.settings(
            max_examples=examples, stateful_step_count=steps, phases=(Phase.generate, Phase.shrink)
        )

        @hypothesis.seed(hash((self._seed, self._batch)))
        def machine() -> ThreadMachine:
            return ThreadMachine(Example(ground))

        with suppress(_BatchOver, Diverged, Unsatisfiable), seeding.without_local_constants():
            run_state_machine_as_test(machine, settings=settings)  # type: ignore[arg-type]
        if self._error:
            raise self._error
        if self._findings.shrinking:
            self._findings.pursue(self._findings.shrinking)
        return self._guidance.update()

    def _visit(self, schedule: Schedule) -> tuple[RunSummary, Anomaly | None]:
        evaluator, findings = self._evaluator, self._findings
        if findings.shrinking:
            self._shrink_runs += (not evaluator.cache.knows(schedule)) + 1 / _STEPS_PER_RUN
            # Hypothesis loses the moves whenever it changes the program. The shrinker keeps them.
            if schedule.setup.program is not None or self._shrink_runs >= _SHRINK_RUNS_MAX:
                raise _BatchOver
        elif not self._budget.has_runs_left():
            raise _BatchOver
        try:
            summary = evaluator.visit(schedule)
        except Exception as error:  # Hypothesis would take it for a finding, and try to repeat it.
            self._error = error
            raise _BatchOver from None
        if findings.shrinking is None:
            findings.shrinking = findings.gravest(summary.signatures)
        is_shown = findings.shrinking and findings.shrinking in summary.signatures
        return summary, findings.shrinking.anomaly if findings.shrinking and is_shown else None
