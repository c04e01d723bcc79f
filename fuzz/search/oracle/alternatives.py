"""Undisturbed runs that share one thing with a run: its errors, edits, order or second thread."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import combinations, islice, permutations

from thawline.fuzz.driver.patient_caller import AppUse
from thawline.fuzz.driver.runner import Runner
from thawline.fuzz.driver.testbed import Testbed
from thawline.fuzz.driver.undisturbed import Premise, progress
from thawline.fuzz.errors import Inconclusive
from thawline.fuzz.search.oracle.paths import moves_of
from thawline.fuzz.search.oracle.serial import SerialOracle, key_of
from thawline.models.checks.branches import rival_branches
from thawline.models.checks.facts import Facts
from thawline.models.history import History, Read
from thawline.models.moves import Disturb, Schedule, Setup, Start
from thawline.models.reference import Alternative, Outcome, Script, Verbatim
from thawline.models.run import Run
from thawline.models.serial import outcome_of
from thawline.models.values import Json

_FAULTS_MAX = 3
_ORDERS_MAX = 24
_KEPT_MAX = 300
_THREAD_ORDERS = Premise(other_thread="after"), Premise(other_thread="before")
_NO_SUCH_RUN = Outcome(None, None, error="the calls cannot be made in this order")


class _Variant(SerialOracle):
    """The plain runs have shown that the app works, so what goes wrong here is only an outcome."""

    premise = Premise()
    other_use: AppUse | None = None

    def adopt(self, script: Script, history: History) -> None:
        """A run of these very calls has the outcome of each shorter script too."""
        reads = [at for at, event in enumerate(history.events) if isinstance(event, Read)]
        for length, at in enumerate(reads[: len(script)], start=1):
            if (key := key_of(script[:length])) not in self._outcomes:
                so_far = replace(history, events=history.events[: at + 1])
                self._outcomes[key], self._samples[key] = outcome_of(so_far), 1

    def _sample(self, script: Script, randomness: int, thread_id: str | None = None) -> Outcome:
        schedule = Schedule(self.setup, moves_of(script))
        history = self._testbed.call(
            lambda: self._runner.play_exactly(
                schedule, self._inputs, randomness, thread_id, self.premise, self.other_use
            )
        ).history
        if isinstance(script[0], Verbatim):
            self.adopt(script, history)
        facts = Facts(history.of_thread(0))
        is_whole = len(facts.calls) == len(script) and facts.final_read is not None
        return outcome_of(history) if is_whole else _NO_SUCH_RUN

    def _widen(self, key: str, sample: Outcome) -> bool:
        with suppress(Inconclusive):  # A jittered retry may beat a timeout in one run only.
            return super()._widen(key, sample)
        return False


class Alternatives:
    """Makes no run until a check asks for one."""

    def __init__(self, testbed: Testbed, runner: Runner) -> None:
        self.in_use: list[SerialOracle] = []
        """Those of the latest run."""
        self._testbed = testbed
        self._runner = runner
        self._variants: dict[tuple[str, Premise], _Variant] = {}

    def for_edits(self, played: Run, setup: Setup, inputs: tuple[Json, ...]) -> list[Alternative]:
        self.in_use = []
        if "edit" not in played.needed or played.history.has_other_thread:
            return []
        variant, moves = self._variant(setup, inputs), played.moves + played.ending
        calls = tuple(Verbatim(move) for move in moves if isinstance(move, Start))
        if all(isinstance(move, Start) for move in played.moves):  # It is an undisturbed run.
            variant.adopt(calls, played.history)
        return [Alternative(variant, is_verbatim=True)]

    def for_users_app(
        self, played: Run, plain: Setup, inputs: tuple[Json, ...], other_use: AppUse | None
    ) -> Iterator[Alternative]:
        facts = Facts(played.history.of_thread(0))
        premises = {frozenset[int](): Premise(), **dict(_same_faults(facts))}
        for indexes, premise in list(premises.items())[1:]:
            yield Alternative(self._variant(plain, inputs, premise), indexes)
        for orders in _branch_orders(facts):
            for premise in premises.values():
                setup = replace(plain, branch_orders=orders)
                yield Alternative(self._variant(setup, inputs, premise), is_serial=True)
        for premise in _THREAD_ORDERS if played.history.has_other_thread else ():
            (variant := self._variant(plain, inputs, premise)).other_use = other_use
            yield Alternative(variant, other_thread=premise.other_thread)

    def _variant(
        self, setup: Setup, inputs: tuple[Json, ...], premise: Premise | None = None
    ) -> _Variant:
        key = setup.spelling, premise or Premise()
        if (variant := self._variants.pop(key, None)) is None:
            variant = _Variant(self._testbed, self._runner, inputs, setup, lambda played: None)
            variant.premise = key[1]
        self._variants[key] = variant
        if len(self._variants) > _KEPT_MAX:
            del self._variants[next(iter(self._variants))]
        self.in_use.append(variant)
        return variant


def _same_faults(facts: Facts) -> Iterator[tuple[frozenset[int], Premise]]:
    """Each subset, since a call that broke off, or lost a race, may leave no trace of its own."""
    faults = {}
    for index, fault in list(facts.handleable.items())[:_FAULTS_MAX]:
        struck = facts.calls[fault.call]
        calls = [one.started for one in facts.calls.values() if one.start <= struck.start]
        faults[index] = (*progress(calls), Disturb(fault.how, fault.gate.label))
    for count in range(len(faults), 0, -1):
        for indexes in combinations(faults, count):
            yield frozenset(indexes), Premise(tuple(faults[index] for index in indexes))


def _branch_orders(facts: Facts) -> list[tuple[tuple[str, ...], ...]]:
    """The orders in which they wrote come first, as the likeliest to explain the run."""
    if not (groups := rival_branches(facts)):
        return []
    whole = _in_a_row(groups)
    turns = range(max(call.started.turn for call in facts.calls.values()) + 1)
    by_turn = tuple(_in_a_row(rival_branches(facts, turn)) or whole for turn in turns)
    orders = [whole, whole[::-1]]
    for group in groups:
        rest = [branch for branch in whole if branch not in group]
        orders += [(*one, *rest) for one in islice(permutations(group), _ORDERS_MAX)]
    alike = [(order,) for order in dict.fromkeys(orders)]
    return [*[by_turn] * (len(set(by_turn)) > 1), *alike][:_ORDERS_MAX]


def _in_a_row(groups: list[list[str]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(branch for group in groups for branch in group))
