"""The serial oracle: a user's graph has no model, so its undisturbed runs stand for one."""

from dataclasses import replace

from thawline.fuzz.driver.engine import Engine
from thawline.fuzz.driver.lab import Lab
from thawline.fuzz.errors import Inconclusive
from thawline.models.checks.facts import Facts
from thawline.models.history import CallEnded, Stuck
from thawline.models.moves import Continue, Invoke, Move, Reply, Resume, Schedule, Setup
from thawline.models.reference import Answers, Input, Outcome, Script, Step
from thawline.models.serial import RunsDiffer, generalise, outcome_of
from thawline.models.values import Json, canonical
from thawline.strategies.moves import WORKERS

# A value that is a coin toss comes out the same in all of these once in 8,192 times.
_SAMPLES_WHEN_IN_DOUBT = 14


class SerialOracle:
    def __init__(self, lab: Lab, engine: Engine, inputs: tuple[Json, ...], setup: Setup) -> None:
        self._lab = lab
        self._engine = engine
        self._inputs = inputs
        self._setup = setup
        self._outcomes: dict[str, Outcome] = {}
        self._samples: dict[str, int] = {}
        self._endings: dict[str, list[CallEnded | Stuck]] = {}
        self._consulted: dict[str, Script] = {}

    def outcome(self, script: Script) -> Outcome:
        key = _key(script)
        if key not in self._outcomes:
            self._outcomes[key], self._samples[key] = self._sample(script, 0), 1
        self._consulted[key] = script
        return self._outcomes[key]

    def forget_consulted(self) -> None:
        self._consulted.clear()

    def refine(self, samples: int = _SAMPLES_WHEN_IN_DOUBT) -> bool:
        """Run the consulted scripts under other seeds and clocks, to learn what may vary.

        Returns whether anything does, and so whether a judgement should be made again.
        """
        changed = False
        for key, script in list(self._consulted.items()):
            before = self._outcomes[key]
            while self._samples[key] < samples:
                sample = self._sample(script, self._samples[key])
                try:
                    self._outcomes[key] = generalise(self._outcomes[key], sample)
                except RunsDiffer as difference:
                    raise Inconclusive(f"the target is not deterministic: {difference}") from None
                self._samples[key] += 1
            changed |= self._outcomes[key] != before
        return changed

    def ending(self, script: Script) -> CallEnded | Stuck | None:
        """How a script that was consulted came to its end."""
        return next(iter(self._endings[_key(script)]), None)

    def _sample(self, script: Script, randomness: int) -> Outcome:
        schedule = Schedule(self._setup, _moves(script, WORKERS[randomness % 2]))
        played = self._lab.call(
            lambda: self._engine.play_exactly(schedule, self._inputs, randomness)
        )
        facts = Facts(played.history)
        self._endings.setdefault(
            _key(script),
            [e for e in played.history.events if isinstance(e, CallEnded | Stuck)][-1:],
        )
        last = facts.calls[max(facts.calls)]
        if len(facts.calls) < len(script) and last.ended is not None:
            raise Inconclusive(
                f"the target is not deterministic: after call {last.number},"
                " two undisturbed runs ask different questions"
            )
        if last.ended and not last.accepted:
            if isinstance(script[-1], Answers):
                raise Inconclusive(
                    f"every resume is refused, even a lone one ({last.ended.message})"
                )
            if len(script) == 1:
                raise Inconclusive(f"even a lone invoke is refused ({last.ended.message})")
            return replace(self.outcome(script[:-1]), pending=())
        return outcome_of(facts)


def _moves(script: Script, worker: str) -> tuple[Move, ...]:
    def move(call: int, step: Step) -> Move:
        if isinstance(step, Input):
            return Invoke(call, worker, step.turn)
        if isinstance(step, Answers):
            replies = tuple(Reply(q.task.path, q.payload, answer) for q, answer in step.given)
            return Resume(call, worker, replies)
        return Continue(call, worker)

    return tuple(move(call, step) for call, step in enumerate(script, start=1))


def _key(script: Script) -> str:
    """Without the payloads, which change as the oracle learns what varies in them."""
    return repr(
        [
            [(q.task, q.position, canonical(answer)) for q, answer in step.given]
            if isinstance(step, Answers)
            else getattr(step, "turn", None)
            for step in script
        ]
    )
