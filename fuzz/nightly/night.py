"""Sets a search up with what earlier ones left: their cases, their coverage and the baseline."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from thawline.fuzz.cases.case import Case
from thawline.fuzz.cases.store import read_case
from thawline.fuzz.errors import UsageError
from thawline.fuzz.nightly.baseline import Baseline
from thawline.fuzz.nightly.memory import Memory
from thawline.fuzz.nightly.shelf import Shelf
from thawline.fuzz.search.budget import Budget
from thawline.fuzz.search.events import Finished, Notice, SearchEvent
from thawline.fuzz.search.plan import Plan
from thawline.fuzz.targets.paths import located, relative
from thawline.fuzz.targets.target import Target
from thawline.fuzz.withholding import WITHHELD

_UNREAD_MAX = 3


class Night:
    """Also a reader of the event stream, from which it saves the coverage for the next night."""

    def __init__(self, plan: Plan, budget: Budget, baseline: Baseline, repeatable: bool) -> None:
        """A `repeatable` search must not depend on the corpus, so its cases come last."""
        self.notices: list[Notice] = []
        self._plan = plan
        self._budget = budget
        self._memory = None if repeatable else Memory(budget.corpus, plan)
        self.budget = replace(
            budget,
            known=frozenset(baseline),
            cases=tuple(dict((*self._known_cases(baseline), *self._corpus_cases())).items()),
            cases_last=repeatable,
            swept=self._memory.swept if self._memory else {},
        )

    def __call__(self, event: SearchEvent) -> None:
        if isinstance(event, Finished) and self._memory:
            self._memory.add(event.swept)

    def _known_cases(self, baseline: Baseline) -> Iterator[tuple[Path, Case]]:
        """These run under today's guard and saver, which may be what fixed them."""
        for signature, path in baseline.items():
            try:
                if path is None:
                    raise UsageError("its case is missing")
                case = read_case(path)
                if _own(case, path).app != relative(self._plan.target).app:
                    raise UsageError("its case is of another target")
                if not self._allows(case):
                    raise UsageError("its case needs other faults or settings")
                yield path, case
            except UsageError as why:
                self.notices.append(Notice(f"known, not replayed: {': '.join(signature)}: {why}"))

    def _corpus_cases(self) -> Iterator[tuple[Path, Case]]:
        shelf = Shelf(self._budget.corpus)
        self.notices += [Notice(why) for why in shelf.unread[:_UNREAD_MAX]]
        for path, case in shelf.cases.items():
            if _is_same(_own(case, path), relative(self._plan.target)) and self._allows(case):
                yield path, case

    def _allows(self, case: Case) -> bool:
        plan = self._plan
        return (
            set(case.faults) <= set(plan.faults)
            and case.needs.pgbouncer == plan.pgbouncer
            and case.durability in self._budget.durabilities
            and (case.use_async or "cancel" not in plan.faults)
            and (case.finding is None or case.finding.breaks(plan.contract))
        )


def _own(case: Case, path: Path) -> Target:
    return relative(located(case.target, path))


def _is_same(recorded: Target, now: Target) -> bool:
    """But for the settings that hold secrets, or that differ by machine."""
    free = {"inputs", "env", "config", "context", "writable", "allow_processes"}
    return all(
        name in free or WITHHELD in repr(value) or value == getattr(now, name)
        for name, value in vars(recorded).items()
    )
