"""Infers the settings that the user left out, from the app's schemas and from its errors."""

import json
import os
import re
from collections.abc import Sequence
from dataclasses import replace

from thawline.fuzz.config.parsing import parse_http_reply
from thawline.fuzz.config.target import Target
from thawline.fuzz.errors import UsageError
from thawline.fuzz.protocol.control import AppTraits
from thawline.fuzz.search.oracle.learned_model import LearnedModel, NeedsAnswer
from thawline.models.checks.facts import Facts
from thawline.models.reference import Answers
from thawline.models.run import Run
from thawline.models.tools import ToolLeft
from thawline.models.values import Json, canonical
from thawline.strategies.examples import PLAIN_TEXT

_DUMMY_KEY = "xxx"  # Too short to be withheld from a case as a secret.
_CHANGES_MAX = 40
_KEY_NAME = re.compile(r"\b[A-Z][A-Z0-9_]*_(?:API_KEY|API_TOKEN|KEY|TOKEN)\b")
_NEEDS_KEY = re.compile(r"api[ _-]?key", re.IGNORECASE)
_PROVIDERS = ("ANTHROPIC", "COHERE", "DEEPSEEK", "GOOGLE", "GROQ", "MISTRAL", "TAVILY")
_MISSING = re.compile(r"KeyError: '([^']+)'")
_REQUEST = re.compile(r"`([A-Z*]+ \S+)` got a made-up reply")
_SEARCH_REPLY = {
    "results": [
        dict.fromkeys(("title", "content", "raw_content"), PLAIN_TEXT)
        | {"url": "https://example.com/", "score": 1}
    ]
}
_YES_AND_NO: tuple[tuple[Json, Json], ...] = (
    *(("yes", "no"), (True, False), ("y", "n")),
    *(("approve", "reject"), ("approved", "rejected"), ("accept", "reject"), ("confirm", "cancel")),
    ({"approved": True}, {"approved": False}),
    ({"type": "accept"}, {"type": "ignore"}),
    *(({key: "approve"}, {key: "reject"}) for key in ("action", "decision", "type")),
)


class StartAgain(Exception):
    """The inferred settings have changed, so the undisturbed runs so far are worth nothing."""


class Inference:
    """Changes the target whenever the app fails for want of something that can be guessed."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.is_final = False
        """The search has begun, so nothing may change any more."""
        self._given = target
        self._traits = AppTraits()
        self._changes = 0
        self._answer_forms = iter(_YES_AND_NO)
        self._unanswered: NeedsAnswer | None = None
        self._failure_past_answer = ""

    @property
    def settings(self) -> dict[str, Json]:
        """What was inferred, by the names that it has in `[tool.thawline]`."""
        now, given = self.target, self._given
        found = {
            "input": list(now.inputs[len(given.inputs) :]),
            "answer": list(now.answers[len(given.answers) :]),
            "http": list(now.http[len(given.http) :]),
            "config": None if given.config else now.config,
            "env": {name: text for name, text in now.env.items() if name not in given.env},
        }
        context = {} if self._traits.context is None else {"context": self._traits.context}
        settings = {name: value for name, value in found.items() if value} | context
        # Or the table of one graph, once pasted, would apply to all the others.
        return {"target": now.app} | settings if settings and ".json:" in now.app else settings

    def loaded(self, traits: AppTraits) -> None:
        # Workers that are given an input propose none, though it may be one that was inferred.
        further = traits.further_inputs or self._traits.further_inputs
        self._traits = replace(traits, further_inputs=further)
        if not self.target.inputs and traits.input:
            inputs = [traits.input]
            if isinstance(traits.input, dict) and "messages" in traits.input:
                # A second message is the commonest way in which two calls meet.
                inputs.append(
                    traits.input | {"messages": [{"role": "user", "content": "Hello again."}]}
                )
            self.target = replace(self.target, inputs=tuple(inputs))

    def hear(self, played: Run) -> None:
        """Of an undisturbed run. Raises `StartAgain`."""
        for left in played.tool_reports:
            if isinstance(left, ToolLeft) and left.error:
                self._change(self._with_key(left.error) or self._with_config(left.error))
        for call in Facts(played.history).calls.values():
            if (ended := call.ended) and ended.status == "error":
                error = f"{ended.error}: {ended.message}"
                self._change(self._with_key(error) or self._with_config(error))
                self._change(self._with_input(error, call.started.kind))

    def mend(self, error: UsageError) -> None:
        """Raises `StartAgain` if there is something else to try."""
        self._change(self._with_key(str(error)) or self._with_reply(str(error)))
        if isinstance(error, NeedsAnswer):
            self._unanswered = self._unanswered or error
        may_be_the_answer = "is answered with" in str(error) or _REQUEST.search(str(error))
        if isinstance(error, NeedsAnswer) or (self._unanswered and may_be_the_answer):
            self._try_other_answers()

    def check_answers(self, models: Sequence[LearnedModel]) -> None:
        """A guess that the app takes for a no, like its opposite, would test nothing."""
        if self._unanswered and not any(_tells_apart(one, self.target.answers) for one in models):
            for model in models:
                # Only the yes fails, so the answer got through, to a branch that lacks something.
                if len(model.paths.failed) == 1 and not self._failure_past_answer:
                    self._failure_past_answer = f". But {model.failure(model.paths.failed[0])}"
            self._try_other_answers()

    def _try_other_answers(self) -> None:
        assert self._unanswered is not None
        answers = next(self._answer_forms, ())
        self.target = replace(self.target, answers=())
        self._change(replace(self.target, answers=answers) if answers else None)
        self.is_final = True
        raise UsageError(
            f"{self._unanswered}; it takes none of the usual ways to say yes and no"
            + self._failure_past_answer
        )

    def _change(self, target: Target | None) -> None:
        if target and self._changes < _CHANGES_MAX:
            self.target, self._changes = target, self._changes + 1
            raise StartAgain

    def _with_key(self, error: str) -> Target | None:
        """No request leaves the sandbox, so any key will do."""
        provider = next((one for one in _PROVIDERS if one in error.upper()), "OPENAI")
        names = _KEY_NAME.findall(error) or [f"{provider}_API_KEY"] * bool(_NEEDS_KEY.search(error))
        env = self.target.env
        if not names or any(name in env or os.environ.get(name) for name in names):
            return None
        name = min(names, key=lambda name: not name.endswith("_API_KEY"))
        return replace(self.target, env=env | {name: _DUMMY_KEY})

    def _with_input(self, error: str, kind: str) -> Target | None:
        inputs = self.target.inputs or ({},)
        if (
            self._given.inputs
            or not (missing := _MISSING.match(error))
            or not isinstance(inputs[0], dict)
        ):
            return None
        key, further = missing[1], self._traits.further_inputs
        added = {key: further[key]} if key in further and key not in inputs[0] else {}
        if not added and kind == "invoke":  # It may be a key of an object whose type says nothing.
            free = {name: one for name, one in inputs[0].items() if further.get(name) == {}}
            added = {name: one | {key: PLAIN_TEXT} for name, one in free.items() if key not in one}
            added |= {key: PLAIN_TEXT} if not further and key not in inputs[0] else {}
        return replace(self.target, inputs=tuple(one | added for one in inputs)) if added else None

    def _with_reply(self, error: str) -> Target | None:
        """Only where the user describes nothing: whoever does wants to be asked."""
        request, missing = _REQUEST.search(error), _MISSING.search(error)
        if self._given.inputs or not request:
            return None
        replies = dict(map(parse_http_reply, self.target.http[len(self._given.http) :]))
        if not missing:  # A search tool may take an empty result for an error.
            is_new_search = (
                request[1].endswith("/search") and replies.get(request[1]) != _SEARCH_REPLY
            )
            return (
                self._replying(self.target, replies | {request[1]: _SEARCH_REPLY})
                if is_new_search
                else None
            )
        reply, key = replies.get(request[1], {}), missing[1]
        target: Target | None = self.target
        if key in reply:  # It did not help there, so it may be the input that lacks it.
            del reply[key]
            target = self._with_input(missing[0], "invoke")
        else:
            value: Json = [] if re.search("[^su]s$|^data$", key) else PLAIN_TEXT
            replies[request[1]] = reply | {key: value}
        return target and self._replying(target, replies)

    def _replying(self, target: Target, replies: dict[str, Json]) -> Target:
        guessed = (f"{name}={json.dumps(one)}" for name, one in replies.items() if one)
        return replace(target, http=(*self._given.http, *guessed))

    def _with_config(self, error: str) -> Target | None:
        """The error quotes the line that raised it."""
        missing, config = _MISSING.match(error), self.target.config or {"configurable": {}}
        if self._given.config or not missing or missing[1] in config["configurable"]:
            return None
        if not re.search(rf"""configurable["']\]\[["']{re.escape(missing[1])}""", error):
            return None
        return replace(
            self.target, config={"configurable": config["configurable"] | {missing[1]: PLAIN_TEXT}}
        )


def _tells_apart(model: LearnedModel, answers: tuple[Json, ...]) -> bool:
    """Whether the two answers to some question lead to more than their own echo in the state."""
    for script in model.paths.scripts:
        for place, step in enumerate(script):
            if isinstance(step, Answers):
                scripts = [
                    (*script[:place], Answers(((step.given[0][0], one),))) for one in answers
                ]
                yes, no = map(model.reference.outcome, scripts)
                spelt = (re.escape(canonical(answer).strip('"')) for answer in answers)
                echo = re.compile(rf"(?<!\w)({'|'.join(spelt)})(?!\w)")
                values = [echo.sub("", canonical(one.values)) for one in (yes, no)]
                ways = [
                    (sorted(one.executions), [e.name for e in one.effects]) for one in (yes, no)
                ]
                if yes.error is None and (
                    ways[0] != ways[1] or (no.error is None and values[0] != values[1])
                ):
                    return True
    return False
