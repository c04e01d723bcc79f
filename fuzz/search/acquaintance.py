"""Gets to know a user's graph by running it undisturbed, before any search."""

from dataclasses import replace

from thawline.fuzz.driver.ending import askings
from thawline.fuzz.driver.engine import Engine
from thawline.fuzz.driver.lab import Lab
from thawline.fuzz.errors import Inconclusive, UsageError
from thawline.fuzz.search.answers import answers_for
from thawline.fuzz.search.oracle import SerialOracle
from thawline.fuzz.search.plan import Plan
from thawline.fuzz.targets.secrets import withhold
from thawline.models.checks.facts import node_of, shown
from thawline.models.history import CallEnded, Stuck
from thawline.models.moves import Setup
from thawline.models.reference import Answers, Input, Proceed, Question, Script
from thawline.models.serial import BROKE_OFF
from thawline.models.values import Json, canonical, shape

_STEPS_MAX = 12
_FIRST_SAMPLES = 4
# Each further round of a loop makes every run longer, and seldom shows anything new.
_SPARE_ASKINGS = 2
# How LangGraph and LangChain say that a part exists only for the other kind of call.
_WRONG_MODE = ("TypeError", "NotImplementedError", "InvalidStateError")


class _AppFails(UsageError):
    def __init__(self, message: str, error: str) -> None:
        super().__init__(message)
        self.error = error


class _BreaksOff(Inconclusive):
    pass


class Acquaintance:
    def __init__(self, lab: Lab, engine: Engine, plan: Plan) -> None:
        self.inputs = plan.target.inputs or ({},)
        self.reference: SerialOracle
        self.askings_max: int | None = None
        self._target = plan.target
        self._rejected: dict[str, set[str]] = {}
        self._secrets = engine.ready.traits.secrets
        ready = engine.ready
        wants_async = ready.traits.prefers_async or "cancel" in plan.faults
        modes = [m for m in (wants_async, not wants_async) if (ready.async_ if m else ready.sync)]
        failures: list[_AppFails] = []
        for use_async in modes:
            self.reference = SerialOracle(lab, engine, self.inputs, Setup(use_async=use_async))
            try:
                self._walk()
            except _AppFails as failure:
                failures.append(failure)
                self._rejected.clear()
                if failure.error in _WRONG_MODE:
                    continue
                raise
            engine.ready = replace(ready, sync=not use_async, async_=use_async)
            return
        raise failures[0]

    def answers(self, payload: Json) -> tuple[Json, ...]:
        """Without those that made the app raise: they were meant for another question."""
        candidates = answers_for(payload, self._target.answers)
        if not candidates:
            question = withhold(shown(payload, 200), self._secrets)
            raise UsageError(
                f"the question {question} needs an --answer, such as --answer '\"yes\"'"
            )
        rejected = self._rejected.get(shape(payload), ())
        return tuple(one for one in candidates if canonical(one) not in rejected) or candidates

    def _walk(self) -> None:
        script: Script = ()
        for turn, value in enumerate(self.inputs):
            given = f"--input {shown(value, 80)}" if self._target.inputs else "no --input"
            script = self._checked((*script, Input(turn, value)), f"with {given}")
            for _ in range(_STEPS_MAX):
                outcome = self.reference.outcome(script)
                if outcome.finished:
                    break
                if outcome.pending:
                    script = self._answered(script, outcome.pending[0])
                else:
                    script = self._checked((*script, Proceed()), "past a breakpoint")
        self.reference.forget_consulted()
        is_finished = self.reference.outcome(script).finished
        self.reference.refine(_FIRST_SAMPLES)
        asked = askings(q for step in script if isinstance(step, Answers) for q, _ in step.given)
        most = max(asked.values(), default=0)
        is_endless = not is_finished and most >= _STEPS_MAX // 3
        # The ending tries one answer after another on a question that comes again.
        self.askings_max = _SPARE_ASKINGS + (1 if is_endless else most + len(self._target.answers))

    def _answered(self, script: Script, question: Question) -> Script:
        working: list[Script] = []
        failure: Exception | None = None
        for answer in self.answers(question.payload):
            step = Answers(((question, answer),))
            doing = f"when `{node_of(question.task)}` is answered with {shown(answer, 80)}"
            try:
                working.append(self._checked((*script, step), doing))
            except _BreaksOff as error:  # If another answer works, the search reports this one.
                failure = failure or error
            except _AppFails as error:
                failure = failure or error
                self._rejected.setdefault(shape(question.payload), set()).add(canonical(answer))
        if not working:
            assert failure is not None
            raise failure
        # An answer that is asked for again, as in a validation loop, leads nowhere.
        asked = shape(question.payload)
        return min(
            working,
            key=lambda one: any(
                shape(q.payload) == asked for q in self.reference.outcome(one).pending
            ),
        )

    def _checked(self, script: Script, doing: str) -> Script:
        error = self.reference.outcome(script).error
        if error is None:
            return script
        ended = self.reference.ending(script)
        if error == BROKE_OFF or not isinstance(ended, CallEnded):
            stuck = ended if isinstance(ended, Stuck) else Stuck("it waits for ever")
            detail = f" ({stuck.detail})" if stuck.detail else ""
            message = f"even undisturbed, {doing}, {stuck.cause}{detail}"
            raise _BreaksOff(withhold(message, self._secrets))
        message = f"{doing}, {self._target.app} raises {error}: {ended.message}"
        raise _AppFails(withhold(message, self._secrets), error)
