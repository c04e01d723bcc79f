"""Gets to know a user's graph, in one conversation of its model, by running it undisturbed."""

from typing import Self

from thawline.fuzz.config.target import Target
from thawline.fuzz.driver.patient_caller import askings
from thawline.fuzz.driver.player import Quirks
from thawline.fuzz.errors import Inconclusive, UsageError
from thawline.fuzz.search.oracle.answers import answers_for
from thawline.fuzz.search.oracle.paths import find_paths, questions_of
from thawline.fuzz.search.oracle.serial import SerialOracle, describe_last_step
from thawline.models.checks.facts import shown
from thawline.models.reference import Answers, Script
from thawline.models.values import Json, canonical, shape

_FIRST_SAMPLES = 4
_OF_PARSERS = ("OutputParserException", "JSONDecodeError")
# Each further round of a loop makes every run longer, and seldom shows anything new.
_SPARE_ASKINGS = 2


class AppFails(UsageError):
    """The app raises with nothing disturbed."""

    def __init__(self, message: str, error: str = "") -> None:
        super().__init__(message)
        self.error = error


class NeedsAnswer(UsageError):
    """The app asks a question that does not say what it takes."""


class LearnedModel:
    """Stands in for a reference model, with what the undisturbed runs showed."""

    def __init__(self, target: Target, oracle: SerialOracle) -> None:
        self.inputs = target.inputs or ({},)
        self.reference = oracle
        self._target = target
        self._rejected: set[tuple[str, str]] = set()
        self.paths = paths = find_paths(oracle, self.inputs, self.answers)
        if paths.dead_end:
            raise self.failure(paths.dead_end)
        if target.has_handlers:
            self._check_answers_arrive()
        for step in (script[-1] for script in paths.failed):
            for question, answer in step.given if isinstance(step, Answers) else ():
                self._rejected.add((shape(question.payload), canonical(answer)))
        self.quirks = Quirks(oracle.is_reworded, bool(paths.endless), oracle.has_refused_an_input)
        most = max(askings(questions_of(paths.scripts[0])).values(), default=0)
        # The ending tries one answer after another on a question that comes again.
        self.askings_max: int | None = _SPARE_ASKINGS + (
            1 if paths.endless else most + len(target.answers)
        )

    def sampled(self) -> Self:
        """Learn which values vary from run to run, before any run is judged by them."""
        self.reference.forget_consulted()
        self.reference.outcome(self.paths.scripts[0])
        self.reference.refine(_FIRST_SAMPLES)
        return self

    def answers(self, payload: Json) -> tuple[Json, ...]:
        """Without those that made the app raise: they were meant for another question."""
        candidates, asked = answers_for(payload, self._target.answers), shape(payload)
        if not candidates:
            raise NeedsAnswer(
                f"the question {shown(payload, 200)} needs an --answer, such as --answer '\"yes\"'"
            )
        fitting = (one for one in candidates if (asked, canonical(one)) not in self._rejected)
        return tuple(fitting) or candidates

    def failure(self, script: Script) -> AppFails:
        error, message = (
            self.reference.outcome(script).error,
            self.reference.last_call(script).message,
        )
        doing = describe_last_step(script)
        text = f"{doing}, {self._target.app} raises {error}: {message}"
        replaced = (*self._target.effects, *self._target.stubs)
        if "NoneType" in message and (bare := [one for one in replaced if "=" not in one]):
            text += "; a replaced function returns None unless it has a return type or JSON,"
            text += f" as in '{bare[0]}={{}}'"
        if not self._target.replies and (error in _OF_PARSERS or "Done." in message):
            text += '; a chat model has a stand-in that says "Done.", so if that is the cause, give'
            text += ' its text with --replies FILE, as {"NODE": ["TEXT"]}'
        if error == "CalledProcessError" and self._target.allow_processes:
            text += "; without a private view, a program may write only under a --writable path"
        return AppFails(text, error or "")

    def _check_answers_arrive(self) -> None:
        resumes = [
            script[:length]
            for script in self.paths.scripts
            for length in range(1, len(script) + 1)
            if isinstance(script[length - 1], Answers)
        ]
        if resumes and not any(self.reference.last_call(one).got_answer for one in resumes):
            raise Inconclusive(
                "no resume reaches the graph: the resume handler returns, and its question is still"
                " open. Check its route and its thread id, and that any consumer of its jobs"
                " survives an error, such as the timeout of a blocking read"
            )
