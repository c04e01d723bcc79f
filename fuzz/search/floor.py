"""The floor: the least that a search must have tested before it may pass."""

import json
import re
import shlex
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from thawline.fuzz.config.limits import Bounds
from thawline.fuzz.config.plan import Plan
from thawline.fuzz.coverage.graph import Coverage, Goal, Untested
from thawline.fuzz.protocol.control import AppTraits
from thawline.fuzz.search.evaluator import GraphEvaluator
from thawline.fuzz.search.goals import ANY_EFFECT, answer_goal, answers_along, input_goal
from thawline.fuzz.search.oracle.conversations import Conversations
from thawline.fuzz.search.oracle.learned_model import LearnedModel
from thawline.models.checks.branches import tool_in
from thawline.models.checks.facts import node_of, shown
from thawline.models.history import Passed
from thawline.models.reference import Answers, Script
from thawline.models.run import Run
from thawline.models.tools import sounds_like_a_change
from thawline.models.values import Json

FIRST_RUNS = Goal("search", "first runs")
EXHAUSTIVE = Goal("search", "exhaustive")
ENDED_FIRST = "the search ended first (see --time, --runs and --max-findings)"

_STOPPED = Goal("connection", "connection")


class Floor:
    """Enters each goal in the coverage, with what to say if the search does not get to it."""

    def __init__(self, plan: Plan, coverage: Coverage) -> None:
        self._plan = plan
        self._coverage = coverage
        self._skipped = {spelling for name in plan.skip for spelling in _spellings(name)}

    def want(self, goal: Goal, why: str, is_gap: bool = True) -> None:
        is_skipped = goal.name in self._skipped
        why = f"skipped; {why}" if is_skipped else why
        self._coverage.want(Untested(goal, why, is_gap and not is_skipped))

    def expect(self, goals: Iterable[Goal]) -> None:
        """The opening gets to these, given the time."""
        expected = set(goals)
        for goal, one in self._coverage.wanted.items():
            if one.is_gap and goal in expected:
                self.want(goal, ENDED_FIRST)

    def want_race(self, goal: Goal) -> None:
        if "overlap" in self._plan.faults and goal not in self._coverage.wanted:
            self.want(goal, f"it was not raced in {goal.place}: {ENDED_FIRST}")

    def unused_skips(self) -> list[str]:
        names = {goal.name for goal in self._coverage.wanted}
        return [name for name in self._plan.skip if not names & _spellings(name)]

    def learn(
        self, evaluator: GraphEvaluator, bounds: Bounds | None, on_run: Callable[[Run], None]
    ) -> Sequence[Json]:
        """Run a user's graph undisturbed, enter what that shows, and give its conversations."""
        self.want(FIRST_RUNS, "it ended during the undisturbed runs that come first")
        first_runs, survey = evaluator.first_runs, None
        if first_runs:
            first_runs.on_run = on_run
            survey = first_runs.survey(self._plan.skip)
            first_runs.on_run = lambda played: None
        self._add_requested(evaluator.runner.ready.traits, bounds)
        if first_runs and survey:
            self._add_tools(survey.tools)
            models = list(map(first_runs.model, survey.conversations))
            self._add_failed_answers(models)
            self._add_loops(models)
        self._coverage.tested.add(FIRST_RUNS)
        return survey.conversations if survey else (None,)

    def _add_requested(self, traits: AppTraits, bounds: Bounds | None) -> None:
        """What the user has asked for, each with what to do if no way leads to it."""
        plan = self._plan
        names = [name for name, _ in traits.declared_effects]
        for name, function in traits.declared_effects:
            which = function if names.count(name) > 1 else ""
            self.want(
                Goal("effect", name, which),
                f"{which or 'it'} never ran; give an --input, --answer or --replies that leads"
                f" to it, or --skip {name}",
            )
        for turn, value in enumerate(plan.target.inputs):
            self.want(input_goal(turn), f"{shown(value, 60)} began no turn: {ENDED_FIRST}")
        for answer in plan.target.answers:
            self.want(answer_goal(answer), "no question received it; leave it out, or --skip it")
        for name in traits.invariants:
            self.want(
                Goal("invariant", name),
                "it never ran, since no run finished the thread; give an --answer that ends it",
            )
        if plan.contract == ANY_EFFECT.name:
            self.want(ANY_EFFECT, "it counts only effects, and none ran; name one with --effect")
        for fault in plan.faults:
            is_allowed = bounds is None or bounds.allow(fault)
            self.want(Goal("fault", fault), ENDED_FIRST if is_allowed else "--bounds rules it out")
        if bounds:
            self.want(EXHAUSTIVE, "it stopped before the bounds were exhausted")
        for node in traits.nodes:
            self.want(Goal("node", node), "no run reached it", is_gap=False)
        for tool in set(traits.tools) - set(plan.target.read_only):
            self.want(Goal("tool", tool), "no model called it", is_gap=False)

    def _add_tools(self, tools: Conversations) -> None:
        named = (one for one in self._plan.target.replies if isinstance(one, dict))
        for name in {one["for"] for one in named if "for" in one} - tools.addressed:
            why = "--replies names it, and no model was called in such a node or for such a schema"
            self.want(Goal("reply", name), f"{why}; check its spelling, or --skip {name}")
        for name in tools.scripted - set(self._plan.target.read_only):
            self.want(Goal("tool", name), "no model called it", is_gap=False)
        for name, tool in tools.tools.items():
            if tool.has_body and name not in self._plan.target.read_only:
                why = ENDED_FIRST
                if name not in tools.returned:
                    why = (
                        f"{tools.errors.get(name, 'it never ran to its end')}; give it arguments"
                        f" with --replies, replace it with --effect, or --skip {name}"
                    )
                self.want(Goal("tool", name), "it was not called" if name in self._skipped else why)
        for name, error in tools.only_error_results().items():
            why = f"it only returned an error ({error}); give it arguments with --replies"
            self.want(Goal("tool", name, "with a good result"), why, is_gap=False)
        for name in sorted(tools.asking - set(self._plan.target.read_only)):
            self.want(
                Goal("tool", name, "above interrupt()"),
                "its body is entered twice, since it calls interrupt(). Above that call, only"
                " declared effects, files, tables and HTTP are watched",
                is_gap=False,
            )

    def _add_failed_answers(self, models: list[LearnedModel]) -> None:
        """Raises the app's error for a given answer that no question takes."""
        given = set(map(answer_goal, self._plan.target.answers))
        working = {g for one in models for s in one.paths.scripts for g in answers_along(s)}
        for model in models:
            for script in model.paths.failed:
                if not isinstance(step := script[-1], Answers):
                    continue
                (question, answer), call = step.given[0], model.reference.last_call(script)
                goal, failure = answer_goal(answer), model.failure(script)
                for effect in [g for g in self._coverage.wanted if g.kind == "effect"]:
                    if effect.name in call.effects:
                        self.want(effect, f"it ran only in a call that failed: {failure}")
                if goal in given - working:
                    if not (call.raised_in_tool or goal.name in self._skipped):
                        raise failure
                    self.want(goal, str(failure))
                else:
                    is_ours = goal in given and not _is_for_another_question(model, script)
                    is_gap = bool(call.effects or is_ours) and not call.raised_in_tool
                    why = str(failure) + f"; mend that, or --skip {shlex.quote(goal.name)}" * is_gap
                    self.want(answer_goal(answer, node_of(question.task)), why, is_gap)

    def _add_loops(self, models: list[LearnedModel]) -> None:
        for node in sorted({node for model in models for node in model.paths.endless}):
            why = "it seems to be asked for ever, so only its first rounds are run"
            self.want(Goal("question", node, "later rounds"), why, is_gap=False)

    def add_tools_that_only_read(self, played: Run) -> None:
        """One may have given up before its work, on a reply or an argument that was made up."""
        readers = {tool_in(one.branch) for one in played.history.events if isinstance(one, Passed)}
        for name in filter(sounds_like_a_change, played.harmless_tools & readers):
            self.want(
                Goal("effect", name),
                "the tool's name says that it acts, and it only read; give it what it looks for"
                f" with --http or --replies, or pass --read-only {name}",
            )

    def add_real_time_limits(self, addresses: Iterable[str]) -> None:
        for address in addresses if "lease-expiry" in self._plan.faults else ():
            self.want(
                Goal("connection", address),
                "its keys have time limits, and lease-expiry expires keys only in the run's own"
                f" Redis: pass that, as with --env REDIS_URL={{redis}}, or --skip {address}",
            )

    def add_stopped_connections(self) -> None:
        self.want(
            _STOPPED,
            "a child process or a C extension tried to connect, and was stopped; replace its"
            " caller with --effect or --stub, name the address with --allow, or --skip connection",
        )


def _is_for_another_question(model: LearnedModel, script: Script) -> bool:
    """Whether the error is one of the answer's form, such as a name where a number is wanted."""
    step = script[-1]
    assert isinstance(step, Answers)
    (question, answer), error = step.given[0], model.reference.outcome(script).error
    message = re.sub(r" \(.+, line \d+: .*", "", model.reference.last_call(script).message)
    return (
        error in ("ValueError", "ValidationError", "JSONDecodeError")
        or repr(answer) in message
        or type(answer) not in map(type, model.answers(question.payload))
    )


def _spellings(name: str) -> set[str]:
    """An answer may be given as it was to `--answer`."""
    with suppress(ValueError, RecursionError):
        return {name, answer_goal(json.loads(name)).name}
    return {name}
