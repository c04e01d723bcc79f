"""The states that one reference gives for the accepted calls, in each serial order."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import tee

from thawline.models.checks.facts import Call, Facts
from thawline.models.history import Loaded
from thawline.models.reference import (
    Answers,
    Input,
    Outcome,
    Proceed,
    Question,
    Reference,
    Script,
    Step,
    Task,
)
from thawline.models.values import Json, canonical, matches

Decision = tuple[Task, int, str]
"""A question's task and position, and the answer that it got."""


_STATES_MAX = 1500


class TooManyOutcomes(Exception):
    """The accepted calls can be ordered in more ways than are worth trying."""


@dataclass(frozen=True)
class Legal:
    script: Script
    outcome: Outcome
    turns: tuple[int, ...]
    decisions: frozenset[Decision]

    @property
    def repeats_a_turn(self) -> bool:
        return len(set(self.turns)) < len(self.turns)


class SerialOrders:
    """Runs the reference model through each serial order that the history allows."""

    def __init__(self, facts: Facts, reference: Reference) -> None:
        self._facts = facts
        self._reference = reference
        self._served: dict[tuple[int, ...], Legal | None] = {}
        self._states_by_count: dict[int, Iterator[Legal | None]] = {}
        self._accepted = [call for call in facts.calls.values() if call.accepted]

    def before(self, index: int) -> Iterator[Legal]:
        """Every state at rest that the calls started before this event could lead to."""
        calls = [call for call in self._accepted if call.start < index]
        known = self._states_by_count.get(len(calls)) or self._states(calls)
        self._states_by_count[len(calls)], states = tee(known)
        for state in states:
            if state is None:
                raise TooManyOutcomes
            yield state

    def as_served(self, index: int) -> Legal | None:
        """The likeliest of them."""
        served = self._as_served([call for call in self._accepted if call.start < index])
        return served[-1] if served else None

    def _states(self, calls: list[Call]) -> Iterator[Legal | None]:
        """If they are too many, the last is None."""
        served = self._as_served(calls)
        yield from reversed(served)
        repeats = Counter(call.started.turn for call in calls if call.started.is_unmarked_repeat)
        is_serial = all(call.ok and self._facts.alone(call) for call in calls)
        if len(served) == len(calls) and is_serial and not repeats:
            return  # One caller who waits for each reply leaves no other order.
        inputs = {c.started.turn: c.started.input for c in calls if c.started.kind == "invoke"}
        given = [answer for call in calls for answer in call.started.answers]
        proceeds_max = sum(call.started.kind != "invoke" or not call.ok for call in calls)
        seen: set[object] = set()
        firm = [call for call in calls if self._is_firm(call)]
        stack: list[Script] = [(step,) for step in reversed(_next_inputs(inputs, firm, (), ()))]
        while stack:
            script = stack.pop()
            turns, decisions, proceeds = _summarise(script)
            if (turns, decisions, proceeds) in seen:
                continue
            seen.add((turns, decisions, proceeds))
            if len(seen) > _STATES_MAX:
                yield None
                return
            outcome = self._reference.outcome(script)
            yield Legal(script, outcome, turns, decisions)
            steps: list[Step] = [
                Answers(((question, answer),))
                for question in outcome.pending
                for answer in _answers_to(question, given, script)
            ]
            at_breakpoint = not (outcome.finished or outcome.pending or outcome.error)
            if at_breakpoint and len(proceeds) < proceeds_max:
                steps.append(Proceed())
            steps += _next_inputs(inputs, firm, turns, outcome.pending)
            steps += [Input(n, inputs[n]) for n in repeats if 0 < turns.count(n) <= repeats[n]]
            stack += [(*script, step) for step in reversed(steps)]

    def _is_firm(self, call: Call) -> bool:
        """It had the thread to itself, succeeded, and nothing undid it."""
        facts = self._facts
        is_undone = bool(facts.edits) or any(writer is call for writer, _ in facts.buried)
        return call.ok and facts.alone(call) and not is_undone

    def _as_served(self, calls: list[Call]) -> list[Legal]:
        """The state after each call that applies, taken whole and in the order of their loads.

        Answers given together are not the same as given singly: each call also passes the
        breakpoints at which parallel subgraphs wait.
        """
        loads = {event.call: index for index, event in self._facts.each(Loaded)}
        served: list[Legal] = []
        numbers: tuple[int, ...] = ()
        for call in sorted(calls, key=lambda call: loads.get(call.number, call.start)):
            numbers += (call.number,)
            if numbers not in self._served:
                self._served[numbers] = self._after(served[-1] if served else None, call)
            if state := self._served[numbers]:
                served.append(state)
        return served

    def _after(self, last: Legal | None, call: Call) -> Legal | None:
        if (step := _step_of(call, last)) is None:
            return None
        script = (*last.script, step) if last else (step,)
        turns, decisions, _ = _summarise(script)
        return Legal(script, self._reference.outcome(script), turns, decisions)


def _next_inputs(
    inputs: dict[int, Json], firm: list[Call], turns: tuple[int, ...], pending: tuple[Question, ...]
) -> list[Input]:
    """No turn overtakes a firm call, or a long conversation would have too many orders to try."""
    firm_turns = {call.started.turn for call in firm if call.started.kind == "invoke"}
    open_places = {(question.task, question.position) for question in pending}
    answered_in = {
        call.started.turn
        for call in firm
        if any((asked.task, asked.position) in open_places for asked, _ in call.started.answers)
    }
    return [
        Input(turn, value)
        for turn, value in inputs.items()
        if turn not in turns
        and all((other in turns) == (other < turn) for other in firm_turns - {turn})
        and not any(earlier < turn for earlier in answered_in)
    ]


def _step_of(call: Call, last: Legal | None) -> Step | None:
    """What the call asks for, if that applies after `last`."""
    started = call.started
    if started.kind == "invoke":
        is_served = last and started.turn in last.turns and not started.is_unmarked_repeat
        return None if is_served else Input(started.turn, started.input)
    if last is None or call.is_edit or last.outcome.finished or last.outcome.error:
        return None
    if started.kind == "continue":
        return None if last.outcome.pending else Proceed()
    given = tuple(
        (question, answer)
        for asked, answer in started.answers
        for question in last.outcome.pending
        if (question.task, question.position) == (asked.task, asked.position)
        and matches(question.payload, asked.payload)
    )
    return Answers(given) if given and len(given) == len(started.answers) else None


def _summarise(script: Script) -> tuple[tuple[int, ...], frozenset[Decision], tuple[int, ...]]:
    """The order in which parallel questions are answered makes no difference."""
    turns: list[int] = []
    decisions: set[Decision] = set()
    proceeds: list[int] = []
    for step in script:
        match step:
            case Input():
                turns.append(step.turn)
            case Answers():
                decisions |= {(q.task, q.position, canonical(a)) for q, a in step.given}
            case Proceed():
                proceeds.append(turns[-1])
    return tuple(turns), frozenset(decisions), tuple(proceeds)


def _answers_to(
    question: Question, given: list[tuple[Question, Json]], script: Script
) -> list[Json]:
    alike = [
        (asked.position, answer)
        for asked, answer in given
        if asked.task == question.task and matches(question.payload, asked.payload)
    ]
    answered_before = sum(
        (asked.task, asked.payload) == (question.task, question.payload)
        for step in script
        if isinstance(step, Answers)
        for asked, _ in step.given
    )
    if answered_before >= len({position for position, _ in alike}):
        return []
    # Parallel tools in one task trade places between runs, so the position may differ.
    in_place = [pair for pair in alike if pair[0] == question.position]
    return list({canonical(answer): answer for _, answer in in_place or alike}.values())
