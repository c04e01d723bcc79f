"""Shrinks a failing scenario by what its steps mean."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from thawline.fuzz.cases.case import SaverCase
from thawline.fuzz.savercheck.evaluator import SaverEvaluator, Trial
from thawline.fuzz.savercheck.recording import record
from thawline.models.anomalies import Signature
from thawline.models.store import ops
from thawline.models.store.scenario import PREVIOUS, Ask, Scenario, Step

Steps = tuple[Step, ...]

_CONFIRMATIONS_MAX = 3


class ScenarioShrinker:
    """Looks for a smaller scenario with the same finding. It is a saver's `Suspect`."""

    def __init__(self, evaluator: SaverEvaluator, signature: Signature, trial: Trial) -> None:
        self.best = trial
        """Always a failing run, so that a shrink cut short loses nothing."""
        self._evaluator = evaluator
        self._signature = signature
        self._fresh = False
        self._tried: set[Scenario] = set()
        self._repeats = True

    def shrink(self) -> None:
        first = self.best
        # Shrinking on used workers is quick, but may come to lean on what earlier runs left.
        for fresh in (False, True):
            self.best, self._fresh, self._tried = first, fresh, {first.scenario}
            self._reduce()
            if again := self._repeat(self.best):
                self.best = again
                return
            if fresh or not self._repeat(first):
                break
        self._repeats = False

    def case(self, is_shrunk: bool) -> SaverCase | None:
        case = record(self._evaluator, self.best, self.best.showing(self._signature))
        return replace(case, shrunk=is_shrunk) if self._repeats else None

    def _repeat(self, trial: Trial) -> Trial | None:
        """Two waiters on one row race inside Postgres, so a real finding may need a second try."""
        trials = (
            self._evaluator.attempt(trial.scenario, fresh=True) for _ in range(_CONFIRMATIONS_MAX)
        )
        return next((again for again in trials if again.showing(self._signature)), None)

    def _reduce(self) -> None:
        self._cut_the_tail()
        any(map(self._accepts, serialisations(self.best)))
        before = None
        while before is not self.best:
            before = self.best
            self._drop_steps()
            self._accepts(replace(self.best.scenario, use_async=self._evaluator.modes[0]))
            for index in range(len(self._steps)):
                while any(map(self._takes, _plainer(self._steps, index))):
                    pass

    @property
    def _steps(self) -> Steps:
        return self.best.scenario.steps

    def _cut_the_tail(self) -> None:
        breach = self.best.showing(self._signature)
        if breach and (last := self.best.run.records[breach.call].step) is not None:
            self._takes(self._steps[: last + 1])

    def _drop_steps(self) -> None:
        size = max(1, len(self._steps) // 2)
        while size:
            end = len(self._steps)
            while end > 0:
                self._takes(_without(self._steps, max(0, end - size), end))
                end -= size
            size //= 2

    def _takes(self, steps: Steps) -> bool:
        return self._accepts(replace(self.best.scenario, steps=steps))

    def _accepts(self, scenario: Scenario) -> bool:
        if scenario in self._tried or not scenario.steps:
            return False
        self._tried.add(scenario)
        trial = self._evaluator.attempt(scenario, self._fresh)
        if trial.showing(self._signature):
            self.best = trial
        return self.best is trial


def serialisations(trial: Trial) -> list[Scenario]:
    """The same calls, undisturbed: in the order in which they began, and in which they ended."""
    scenario, records = trial.scenario, trial.run.records
    if not any(record.was_held or record.fault for record in records):
        return []
    given = [record for record in records if record.step is not None]
    orders = (given, sorted(given, key=lambda record: record.ended or 10**6))
    return list(
        dict.fromkeys(
            replace(scenario, steps=tuple(Ask(_as_given(r.op), r.worker) for r in order))
            for order in orders
        )
    )


def _as_given(op: ops.Op) -> ops.Op:
    return replace(op, kept=()) if isinstance(op, ops.Put) else op


def _without(steps: Steps, start: int, end: int) -> Steps:
    """The children of a dropped checkpoint go to its parent."""
    left = [*steps[:start], *steps[end:]]
    puts = {s.op.id: s.op for s in steps[start:end] if isinstance(s, Ask) and s.op.do == "put"}
    for index, step in enumerate(left):
        if isinstance(step, Ask) and isinstance(step.op, ops.Put):
            parent = step.op.parent
            while parent in puts and (puts[parent].parent or 0) < parent:
                parent = puts[parent].parent
            left[index] = replace(step, op=replace(step.op, parent=parent))
    return tuple(left)


def _plainer(steps: Steps, index: int) -> Iterator[Steps]:
    step = steps[index]
    if not isinstance(step, Ask):
        return
    options = [replace(step, op=op) for op in _plainer_ops(step.op)]
    if step.at:
        options.insert(0, Ask(step.op, step.worker))
    # A claim lives in the worker that made it.
    if step.worker not in ("A", PREVIOUS) and not getattr(step.op, "owner", None):
        options.append(replace(step, worker="A"))
    for option in options:
        yield (*steps[:index], option, *steps[index + 1 :])


def _plainer_ops(op: Any) -> Iterator[ops.Op]:
    if isinstance(op, ops.List):
        for name in ("take", "limit", "before", "checkpoint"):
            if getattr(op, name) is not None:
                yield replace(op, **{name: None})  # type: ignore[arg-type]
        yield from (replace(op, filter=fewer) for fewer in _fewer(op.filter))
    elif isinstance(op, ops.Put):
        yield from (replace(op, values=fewer) for fewer in _fewer(op.values))
        yield from (replace(op, values=plain) for plain in _plainer_values(op.values))
    elif isinstance(op, ops.PutWrites):
        yield from (replace(op, writes=fewer) for fewer in _fewer(op.writes) if fewer)
        yield from (replace(op, writes=plain) for plain in _plainer_values(op.writes))


def _fewer(items: tuple[Any, ...]) -> Iterator[tuple[Any, ...]]:
    if items:
        yield ()
    if len(items) > 4:
        yield from (items[: len(items) - max(1, len(items) // part)] for part in (2, 4, 16, 999))
    elif len(items) > 1:
        yield from (items[:index] + items[index + 1 :] for index in range(len(items)))


def _plainer_values(pairs: ops.Pairs) -> Iterator[ops.Pairs]:
    plain = tuple((c, f"list#{v.partition('#')[2]}" if "#" in v else v) for c, v in pairs)
    if plain != pairs:
        yield plain
