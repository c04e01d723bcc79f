"""LangGraph's bugs that generated programs meet. Each has a script in docs/known-issues/."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import version
from typing import Self

from packaging.specifiers import SpecifierSet

from thawline.models.anomalies import Finding, Signature
from thawline.models.graph.program import (
    Map,
    Moment,
    Nested,
    Node,
    Parallel,
    Program,
    Work,
    nodes_in,
    parts_of,
)
from thawline.models.graph.program_json import from_json
from thawline.models.graph.spec import Channel
from thawline.models.history import CallStarted, Disturbed, History, Moved, Read
from thawline.models.moves import Setup

SUBJECT = "LangGraph"
"""Of a finding that a known issue explains."""

# After a fault a finding no longer says what is wrong with a value.
_VAGUE = "a wrong (result|read) after|the tip is not what its writer returned"


@dataclass(frozen=True)
class Situation:
    program: Program
    durability: str
    abandons_a_turn: bool
    moves: frozenset[str] = frozenset()
    """The `do` of each that was made."""

    @classmethod
    def of(cls, setup: Setup, history: History) -> Self:
        abandons = is_unfinished = False
        for event in history.of_thread(0).events:
            if isinstance(event, Read):
                is_unfinished = event.checkpoint is not None and not event.finished
            elif isinstance(event, CallStarted):
                abandons |= is_unfinished and event.kind == "invoke"
                is_unfinished = True
        moves = {one.how for one in history.events if isinstance(one, Disturbed)}
        moves |= {one.move.do for one in history.events if isinstance(one, Moved)}
        return cls(from_json(setup.program), setup.durability, abandons, frozenset(moves))


@dataclass(frozen=True)
class KnownIssue:
    name: str
    versions: str
    """A specifier for the releases of langgraph that have it."""
    in_reach: Callable[[Situation], bool]
    symptom: str
    """A pattern for the signatures that it gives, with their parts joined by ": "."""


def in_reach(situation: Situation) -> list[KnownIssue]:
    return [issue for issue in _in_installed_version() if issue.in_reach(situation)]


@cache
def _in_installed_version() -> list[KnownIssue]:
    installed = version("langgraph")
    return [
        one
        for one in KNOWN_ISSUES
        if SpecifierSet(one.versions).contains(installed, prereleases=True)
    ]


def explain(signature: Signature, situation: Situation) -> KnownIssue | None:
    """The first issue that both fits the finding and could have happened in this run."""
    text = ": ".join(signature)
    return next((issue for issue in in_reach(situation) if re.search(issue.symptom, text)), None)


def named(findings: list[Finding], situation: Situation) -> list[Finding]:
    """If a known issue explains one, that stands for all, since the rest may follow from it."""
    for finding in findings:
        if issue := explain(finding.signature, situation):
            return [replace(finding, subject=SUBJECT, cause=f"its known issue {issue.name}")]
    return findings


def _asks(part: object) -> bool:
    return any(work.questions for work in parts_of(part, Work))


def _pauses(part: object) -> bool:
    return any(node.pause for node in parts_of(part, Node))


def _retried_late(run: Situation) -> list[Work]:
    return [work for work in parts_of(run.program, Work) if work.fails is Moment.AFTER]


def _tasks_ask_at_once(run: Situation) -> bool:
    rounds = (tasks for work in parts_of(run.program, Work) for tasks in work.tasks)
    return any(sum(map(_asks, tasks)) > 1 for tasks in rounds)


def _channels(program: Program) -> set[Channel]:
    return {program.input, *(node.writes for node in parts_of(program, Node))}


def _saves_a_topic_late(run: Situation) -> bool:
    return Channel.TOPIC in _channels(run.program) and run.durability != "sync"


def _subgraph_asks_and_pauses(run: Situation) -> bool:
    return any(_asks(nested) and _pauses(nested) for nested in parts_of(run.program, Nested))


def _subgraph_waits_beside_a_task(run: Situation) -> bool:
    return any(
        (_asks(nested) or _pauses(nested))
        and (
            any(work.tasks for work in parts_of(nested, Work))
            or any(isinstance(part, Parallel | Map) for part in parts_of(nested, object))
        )
        for nested in parts_of(run.program, Nested)
    )


def _writes_a_delta_at_once(run: Situation) -> bool:
    main = run.program.main
    nodes = () if isinstance(main, Work) else nodes_in(main)
    return any(concurrent and node.writes is Channel.DELTA for node, concurrent in nodes)


def _has_a_task_that_asks(part: object, questions: int) -> bool:
    called = (one for work in parts_of(part, Work) for tasks in work.tasks for one in tasks)
    return any(work.questions >= questions for one in called for work in parts_of(one, Work))


def _subgraph_asks_after_a_failed_save(run: Situation) -> bool:
    has_failed = not run.moves.isdisjoint({"fail-before", "fail-after"})
    return has_failed and any(map(_asks, parts_of(run.program, Nested)))


def _breaks_off_between_questions(run: Situation) -> bool:
    stops = {"crash", "fail-before", "fail-after", "partition", "drop", "cancel", "disconnect"}
    return not run.moves.isdisjoint(stops) and _has_a_task_that_asks(run.program, questions=2)


_MENDED = "<1.3.6"
_ASKS_AGAIN = "lists a question that is not pending"
_ANSWER_GOES_ASTRAY = "a repeated resume lands on another question"
_RUNS_AGAIN = "a later call runs a finished task again|some start too often"

KNOWN_ISSUES = (
    KnownIssue(
        "bare_answer_used_again", "", lambda run: _asks(run.program), "a stored bare answer"
    ),
    KnownIssue(
        "parallel_tasks_hide_question", "", _tasks_ask_at_once, f"leaves out a question|{_VAGUE}"
    ),
    KnownIssue(
        "subgraph_keeps_answered_question",
        "",
        _subgraph_asks_and_pauses,
        f"read: it {_ASKS_AGAIN}|{_ANSWER_GOES_ASTRAY}|{_VAGUE}",
    ),
    KnownIssue(
        "retry_repeats_tasks",
        "",
        lambda run: any(work.tasks for work in _retried_late(run)),
        f"{_ASKS_AGAIN}|{_RUNS_AGAIN}|a retry within one call|{_ANSWER_GOES_ASTRAY}|{_VAGUE}",
    ),
    KnownIssue("topic_repeats_writes", "", _saves_a_topic_late, f"`topic` is too long|{_VAGUE}"),
    KnownIssue(
        "join_remembers_abandoned_run",
        "",
        lambda run: run.abandons_a_turn and any(parts_of(run.program, Parallel)),
        "a wrong re|no answer leads to it|skipped|some start too often",
    ),
    KnownIssue(
        "anyio_cancel_leaves_tasks_running",
        "",
        lambda run: "disconnect" in run.moves and "cancel" not in run.moves,
        "a cancelled call goes on",
    ),
    KnownIssue(
        "subgraph_hides_saver_error",
        "",
        _subgraph_asks_after_a_failed_save,
        f"{_ASKS_AGAIN}|is too short",
    ),
    KnownIssue(
        "resume_restarts_deleted_thread",
        "",
        lambda run: {"delete", "resend"} <= run.moves and _asks(run.program),
        "a wrong re.* after an edit",
    ),
    KnownIssue(
        "nested_task_keeps_answered_question",
        "",
        _breaks_off_between_questions,
        _ANSWER_GOES_ASTRAY,
    ),
    KnownIssue(
        "next_is_empty_at_second_question",
        _MENDED,
        lambda run: _asks(run.program),
        "`next` is empty",
    ),
    KnownIssue(
        "retry_forgets_answer",
        _MENDED,
        lambda run: any(work.questions for work in _retried_late(run)),
        f"{_ASKS_AGAIN}|{_ANSWER_GOES_ASTRAY}",
    ),
    KnownIssue(
        "subgraph_repeats_tasks",
        _MENDED,
        _subgraph_waits_beside_a_task,
        f"{_ASKS_AGAIN}|{_RUNS_AGAIN}|`delta` is too long",
    ),
    KnownIssue(
        "delta_reorders_writes", _MENDED, _writes_a_delta_at_once, "`delta` is out of order"
    ),
    KnownIssue(
        "delta_keeps_unsaved_run",
        _MENDED,
        lambda run: run.durability == "exit" and Channel.DELTA in _channels(run.program),
        "not what its writer returned after a call broke off",
    ),
)
