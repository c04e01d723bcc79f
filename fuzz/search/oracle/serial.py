"""The serial oracle: a user's graph has no model, so its undisturbed runs stand for one."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from thawline.fuzz.driver.runner import Runner
from thawline.fuzz.driver.testbed import Testbed
from thawline.fuzz.errors import Inconclusive, UsageError
from thawline.fuzz.search.oracle.paths import moves_of
from thawline.models.checks.facts import Facts, node_of, shown
from thawline.models.history import Answered, Asked, EffectRan, Stuck
from thawline.models.moves import Schedule, Setup
from thawline.models.reference import Answers, Input, Outcome, Question, Script, Task
from thawline.models.run import Run
from thawline.models.serial import RunsDiffer, generalise, outcome_of
from thawline.models.tools import ToolLeft
from thawline.models.values import Json, canonical, shape
from thawline.strategies.moves import WORKERS

# A value that is a coin toss comes out the same in all of these once in 8,192 times.
_SAMPLES_WHEN_IN_DOUBT = 14


class LastCall(NamedTuple):
    """What the last call of a script did."""

    message: str
    """Of its error, if any."""
    raised_in_tool: bool
    effects: frozenset[str]
    got_answer: bool


class SerialOracle:
    """Says what a script of calls should give, by making them one after another."""

    def __init__(
        self,
        testbed: Testbed,
        runner: Runner,
        inputs: tuple[Json, ...],
        setup: Setup,
        on_run: Callable[[Run], None],
    ) -> None:
        self.setup = setup
        self.has_refused_an_input = False
        self._testbed = testbed
        self._runner = runner
        self._inputs = inputs
        self._on_run = on_run
        self._outcomes: dict[str, Outcome] = {}
        self._samples: dict[str, int] = {}
        self._last_calls: dict[str, LastCall] = {}
        self._consulted: dict[str, Script] = {}
        self._wordings: dict[tuple[str, int, Task, int], str] = {}
        self._reworded: set[tuple[str, int]] = set()

    def outcome(self, script: Script) -> Outcome:
        key = key_of(script)
        if key not in self._outcomes:
            self._outcomes[key], self._samples[key] = self._sample(script, 0), 1
        self._consulted[key] = script
        return self._outcomes[key]

    def last_call(self, script: Script) -> LastCall:
        """Of a script that was consulted."""
        return self._last_calls[key_of(script)]

    def is_reworded(self, question: Question) -> bool:
        return (node_of(question.task), question.position) in self._reworded

    def forget_consulted(self) -> None:
        self._consulted.clear()

    def refine(self, samples: int = _SAMPLES_WHEN_IN_DOUBT) -> bool:
        """Run the consulted scripts under other seeds and clocks, to learn what may vary.

        Returns whether anything does, and so whether a judgement should be made again.
        """
        changed = False
        for key, script in list(self._consulted.items()):
            while self._samples[key] < samples:
                changed |= self._widen(key, self._sample(script, self._samples[key]))
                self._samples[key] += 1
        return changed

    def refine_under(self, thread_id: str) -> None:
        """Run them under an earlier run's id: an app may treat one thread in a hundred apart."""
        for key, script in list(self._consulted.items()):
            self._widen(key, self._sample(script, 0, thread_id))

    def _widen(self, key: str, sample: Outcome) -> bool:
        before = self._outcomes[key]
        try:
            self._outcomes[key] = generalise(before, sample)
        except RunsDiffer as difference:
            raise Inconclusive(f"the target is not deterministic: {difference}") from None
        return self._outcomes[key] != before

    def _sample(self, script: Script, randomness: int, thread_id: str | None = None) -> Outcome:
        schedule = Schedule(self.setup, moves_of(script, WORKERS[randomness % 2]))
        played = self._testbed.call(
            lambda: self._runner.play_exactly(schedule, self._inputs, randomness, thread_id)
        )
        self._on_run(played)
        facts, key = Facts(played.history), key_of(script)
        last = facts.calls[max(facts.calls)]
        if last.ended is None or facts.final_read is None:  # Never a reference for other runs.
            stuck = next((one for _, one in facts.each(Stuck)), Stuck("it waits for ever"))
            detail = f" ({stuck.detail})" if stuck.detail else ""
            doing = describe_last_step(script[: last.number])
            raise Inconclusive(f"even undisturbed, {doing}, {stuck.cause}{detail}")
        if len(facts.calls) < len(script):
            raise Inconclusive(
                f"the target is not deterministic: after call {last.number},"
                " two undisturbed runs ask different questions"
            )
        self._note_wordings(key, facts)
        left = [one for one in played.tool_reports if isinstance(one, ToolLeft)]
        self._last_calls[key] = LastCall(
            last.ended.message,
            raised_in_tool=bool(left) and left[-1].error.startswith(f"{last.ended.error}:"),
            effects=frozenset(
                one.effect.name for _, one in facts.each(EffectRan) if one.call == last.number
            ),
            got_answer=any(one.call == last.number for _, one in facts.each(Answered)),
        )
        if last.ended.error == "ServiceRefused":
            raise UsageError(
                f"even undisturbed, {describe_last_step(script)}, {last.ended.message}"
            )
        if not last.accepted:
            if isinstance(script[-1], Answers):
                raise Inconclusive(
                    f"every resume is refused, even a lone one ({last.ended.message})"
                )
            if len(script) == 1:
                raise Inconclusive(f"even a lone invoke is refused ({last.ended.message})")
            self.has_refused_an_input = True
            return replace(self.outcome(script[:-1]), pending=())
        if last.ok and facts.final_read.checkpoint is None:
            raise Inconclusive(
                "an invoke leaves nothing on the run's thread: a handler must call the graph with"
                " the very thread id that it is given"
            )
        return outcome_of(played.history)

    def _note_wordings(self, key: str, facts: Facts) -> None:
        for event in facts.history.events:
            if isinstance(event, Asked | Answered):
                # By call, since parallel tools trade positions from one run of a node to the next.
                asked, wording = event.question, shape(event.question.payload)
                place = key, event.call, asked.task, asked.position
                if self._wordings.setdefault(place, wording) != wording:
                    self._reworded.add((node_of(asked.task), asked.position))


def describe_last_step(script: Script) -> str:
    step = script[-1]
    if isinstance(step, Input):
        return "with no --input" if step.value == {} else f"with --input {shown(step.value, 80)}"
    if isinstance(step, Answers):
        question, answer = step.given[0]
        return f"when `{node_of(question.task)}` is answered with {shown(answer, 80)}"
    return "past a breakpoint"


def key_of(script: Script) -> str:
    """Without the payloads, which change as the oracle learns what varies in them."""
    return repr(
        [
            [(q.task, q.position, canonical(answer)) for q, answer in step.given]
            if isinstance(step, Answers)
            else getattr(step, "turn", getattr(step, "move", None))
            for step in script
        ]
    )
