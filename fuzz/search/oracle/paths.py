"""Undisturbed ways through a graph that together give each answer to each question."""

from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field

from thawline.models.checks.facts import node_of
from thawline.models.moves import Continue, Invoke, Move, Reply, Resume
from thawline.models.reference import (
    Answers,
    Input,
    Proceed,
    Question,
    Reference,
    Script,
    Step,
    Verbatim,
)
from thawline.models.values import Json, canonical, shape

_STEPS_MAX = 12
_STEPS_OF_A_LIST_MAX = 25
_ASKINGS_OF_A_LOOP = _STEPS_MAX // 3
# Each further round of a loop makes every run longer, and seldom shows anything new.
_ROUNDS_KEPT = 3


@dataclass
class Paths:
    scripts: list[Script] = field(default_factory=list)
    """The first takes every input. Each other ends soon after the answer in which it differs."""
    failed: list[Script] = field(default_factory=list)
    """Each raises in its last step."""
    dead_end: Script | None = None
    """One of those, if the first script could not get past it."""
    endless: set[str] = field(default_factory=set)
    """The nodes that seem to ask for ever."""


def find_paths(
    reference: Reference, inputs: tuple[Json, ...], answers: Callable[[Json], tuple[Json, ...]]
) -> Paths:
    return _Finder(reference, answers).find(inputs)


def moves_of(script: Script, worker: str = "A") -> tuple[Move, ...]:
    def move(call: int, step: Step) -> Move:
        if isinstance(step, Verbatim):
            return step.move
        if isinstance(step, Input):
            return Invoke(call, worker, step.turn)
        if isinstance(step, Answers):
            replies = tuple(Reply(q.task.path, q.payload, answer) for q, answer in step.given)
            return Resume(call, worker, replies)
        return Continue(call, worker)

    return tuple(move(call, step) for call, step in enumerate(script, start=1))


def questions_of(script: Script) -> list[Question]:
    return [question for step in script if isinstance(step, Answers) for question, _ in step.given]


class _Finder:
    """Adds ways until no question has an answer left to try."""

    def __init__(self, reference: Reference, answers: Callable[[Json], tuple[Json, ...]]) -> None:
        self._reference = reference
        self._answers = answers
        self._paths = Paths()
        self._branches: deque[Script] = deque()
        self._met: set[object] = set()
        self._askings: Counter[tuple[int, str]] = Counter()

    def find(self, inputs: tuple[Json, ...]) -> Paths:
        paths = self._paths
        script: Script = ()
        for turn, value in enumerate(inputs):
            begun = (*script, Input(turn, value))
            if not self._works(begun) or (ended := self._walk(begun, is_first=True)) is None:
                paths.dead_end = next(s for s in paths.failed if s[:-1] == paths.failed[-1][:-1])
                return paths
            script = self._cut_if_endless(ended, len(begun))
        paths.scripts.append(script)
        while self._branches:
            branch = self._branches.popleft()
            paths.scripts.append(self._walk(branch, is_first=False) or branch)
        return paths

    def _walk(self, script: Script, is_first: bool) -> Script | None:
        """To the end of the turn. A later script stops at a question that has had its answers."""
        begins_at = len(script)
        while self._may_go_on(script[begins_at:]):
            outcome = self._reference.outcome(script)
            if outcome.finished:
                break
            if not outcome.pending:
                if not self._works(script := (*script, Proceed())):
                    return None
                continue
            is_new = self._is_new(outcome.pending[0])
            if not (is_new or is_first):
                break
            if not (working := self._answered(script, outcome.pending[0])):
                return None
            script = working[0]
            self._branches += working[1:] if is_new else ()
        return script

    def _may_go_on(self, steps: Script) -> bool:
        """Questions that all differ may be those of a long form, or about the items of a list."""
        is_list = len({canonical(one.payload) for one in questions_of(steps)}) == len(steps)
        return len(steps) < (_STEPS_OF_A_LIST_MAX if is_list else _STEPS_MAX)

    def _is_new(self, question: Question) -> bool:
        key = question.task, question.position, shape(question.payload)
        node = question.task.turn, node_of(question.task)
        if key in self._met or self._askings[node] == _STEPS_MAX:
            return False
        self._met.add(key)
        self._askings[node] += 1
        return True

    def _answered(self, script: Script, question: Question) -> list[Script]:
        """An answer that is asked for again, as in a validation loop, leads nowhere: it is last."""

        def is_asked_again(one: Script) -> bool:
            pending = self._reference.outcome(one).pending
            return shape(question.payload) in (shape(other.payload) for other in pending)

        answered = [(*script, Answers(((question, a),))) for a in self._answers(question.payload)]
        return sorted(filter(self._works, answered), key=is_asked_again)

    def _cut_if_endless(self, script: Script, turn_starts_at: int) -> Script:
        asked = Counter(node_of(one.task) for one in questions_of(script[turn_starts_at:]))
        most = max(asked.values(), default=0)
        if self._reference.outcome(script).finished or most < _ASKINGS_OF_A_LOOP:
            return script
        self._paths.endless.update(asked)
        kept = turn_starts_at + _ROUNDS_KEPT * len(asked)
        self._branches = deque(branch for branch in self._branches if len(branch) <= kept)
        return script[:kept]

    def _works(self, script: Script) -> bool:
        if has_failed := self._reference.outcome(script).error is not None:
            self._paths.failed.append(script)
        return not has_failed
