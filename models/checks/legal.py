"""The outcomes that the model allows: those of the accepted calls, in some serial order."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import tee

from thawline.models.checks.facts import Call, Facts
from thawline.models.history import Disturbed, Loaded, TaskStarted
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

_Decision = tuple[Task, int, str]
"""A question's task and position, and the answer that it got."""


_STATES_MAX = 1500


class TooManyOutcomes(Exception):
    """The accepted calls can be ordered in more ways than are worth trying."""


@dataclass(frozen=True)
class Legal:
    script: Script
    outcome: Outcome
    turns: tuple[int, ...]
    decisions: frozenset[_Decision]


class LegalOutcomes:
    """Runs the reference model through each serial order that the history allows."""

    def __init__(self, facts: Facts, reference: Reference) -> None:
        self._facts = facts
        self._reference = reference
        self._served: dict[tuple[int, ...], Legal | None] = {}
        self._states_by_count: dict[int, Iterator[Legal | None]] = {}
        self._accepted = [call for call in facts.calls.values() if call.accepted]

    @cached_property
    def unknowable(self) -> str | None:
        """Why the model cannot say what values are right in this history, if it cannot."""
        facts = self._facts
        for edit in facts.edits:
            if edit.started.kind == "update":
                return "update_state changed the state"
            if edit.started.pinned and edit.started.pinned[0]:
                return "a call ran from inside a subgraph"
            if edit.started.kind == "delete" and not facts.alone(edit):
                return "the thread was deleted in mid-run"
        for index, fault in facts.each(Disturbed):
            if fault.how == "fail" and facts.calls[fault.call].ok:
                starts = [(at, e.task) for at, e in facts.each(TaskStarted) if e.call == fault.call]
                begun = {task for at, task in starts if at < index}
                if not any(task in begun for at, task in starts if at > index):
                    return "the app caught an injected error and took another way"
        at_rest = {
            facts.last_checkpoints.get(number) for number, call in facts.calls.items() if call.ok
        }
        last_loads = {event.call: event.checkpoint for _, event in facts.each(Loaded)}
        for number, checkpoint in last_loads.items():
            call = facts.calls[number]
            if call.started.kind != "invoke" or checkpoint is None or checkpoint in at_rest:
                continue
            # A guard may first finish the earlier turn itself.
            if facts.writers.get(("", checkpoint)) is not call:
                return "new input cut a run short"
        return None

    def before(self, index: int) -> Iterator[Legal]:
        """Every state at rest that the calls started before this event could lead to."""
        calls = [call for call in self._accepted if call.start < index]
        known = self._states_by_count.get(len(calls)) or self._states(calls)
        self._states_by_count[len(calls)], states = tee(known)
        for state in states:
            if state is None:
                raise TooManyOutcomes
            yield state

    def _states(self, calls: list[Call]) -> Iterator[Legal | None]:
        """If they are too many, the last is None."""
        served = self._as_served(calls)
        yield from reversed(served)
        if len(served) == len(calls) and all(c.ok and self._facts.alone(c) for c in calls):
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

    def settled_by(self, index: int, since: int | None = None) -> Iterator[Legal]:
        """Those that also keep what was settled: whatever a lone, successful call did.

        A call counts if it ended before `since`, or is the one that ends at `index`.
        """
        facts = self._facts
        turns: set[int] = set()
        decisions: set[_Decision] = set()
        contested: set[tuple[Task, int]] = set()
        limit = index if since is None else since
        # Once a write is lost or set aside, that is the finding, and nothing stays settled.
        for call in facts.calls.values() if not (facts.buried or facts.edits) else ():
            if call.accepted and call.start < index:
                if self._settles(call, limit, index):
                    if call.started.kind == "invoke":
                        turns.add(call.started.turn)
                    decisions |= {
                        (question.task, question.position, canonical(answer))
                        for question, answer in call.started.answers
                        if (question.task, question.position) not in contested
                    }
                contested |= {(q.task, q.position) for q, _ in call.started.answers}
        unordered = _unordered(decisions)
        for legal in self.before(index):
            if turns <= set(legal.turns) and (
                not unordered or unordered <= _unordered(legal.decisions)
            ):
                yield legal

    def _settles(self, call: Call, limit: int, index: int) -> bool:
        return call.ok and self._facts.alone(call) and (call.end < limit or call.end == index)


def _unordered(decisions: Iterable[_Decision]) -> Counter[tuple[Task, str]]:
    """Positions may be traded, but two questions that got the same answer are still two."""
    return Counter((task, answer) for task, _, answer in decisions)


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
        return None if last and started.turn in last.turns else Input(started.turn, started.input)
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


def _summarise(script: Script) -> tuple[tuple[int, ...], frozenset[_Decision], tuple[int, ...]]:
    """The order in which parallel questions are answered makes no difference."""
    turns: list[int] = []
    decisions: set[_Decision] = set()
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
