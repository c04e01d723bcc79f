"""Generated programs on real workers."""

import json
from collections import Counter

import pytest

from support.runs import ending_of, events
from thawline.fuzz.config.limits import Limits
from thawline.fuzz.config.plan import Plan
from thawline.fuzz.config.target import GENERATED, Target
from thawline.fuzz.reports.json_report import as_json
from thawline.fuzz.reports.summary import Summary
from thawline.fuzz.search.campaign import fuzz
from thawline.fuzz.search.shrink.schedule import ScheduleShrinker
from thawline.models.apps.catalog import generated_app
from thawline.models.checks.facts import Facts
from thawline.models.checks.legal import LegalOutcomes
from thawline.models.graph.program import (
    Choice,
    Loop,
    Map,
    Moment,
    Nested,
    Node,
    Parallel,
    Program,
    Work,
)
from thawline.models.graph.program_json import from_json, to_json
from thawline.models.graph.spec import Channel
from thawline.models.history import Read, Stuck, TaskStarted
from thawline.models.moves import Disturb, Invoke, Reply, Resume, Schedule, Setup

PLAN = Plan(Target(GENERATED), faults=())
START = Invoke(1, "A")
ASKS, ACTS = Work(questions=1), Work(effect=True)


def play(workers, program, *moves, **setup):
    return workers.play(GENERATED, *moves, program=to_json(program), **setup)


def yes(task, label=None):
    return Reply(task, f"{label or task} question 1", "yes")


@pytest.mark.parametrize("use_async", [False, True], ids=["sync", "async"])
def test_each_task_has_the_name_that_the_model_gives_it(workers, use_async):
    calls = Work(tasks=((ACTS, Work(tasks=((ACTS,),))), (ACTS,)), fails=Moment.BEFORE)
    lap = (Map(Nested((Loop((Node(ACTS),)),), invoked=True)), Choice((Node(calls),), (Node(),)))
    program = Program((Loop(lap), Nested((Loop((Node(ASKS),)),))))
    played, findings = play(workers, program, use_async=use_async)
    legal = LegalOutcomes(Facts(played.history), generated_app(to_json(program)).reference)
    outcome = next(legal.before(len(played.history.events))).outcome
    assert (findings, outcome.finished) == ([], True)
    assert Counter(event.task for event in events(played, TaskStarted)) == outcome.executions


def test_a_retry_calls_the_same_logical_tasks_again(workers):
    played, _ = play(workers, Program(Work(tasks=((ACTS,), (ACTS,)), fails=Moment.AFTER)))
    paths = {event.task.path for event in events(played, TaskStarted)}
    assert paths == {"main", "main/task1[0]", "main/task2[1]"}


def test_answers_given_together_pass_one_parallel_breakpoint(workers):
    pauses = Nested((Node(pause=Moment.BEFORE), Node(ACTS, pause=Moment.BEFORE)))
    program = Program((Parallel(((Node(ASKS),), (Node(ASKS),), (pauses,))),))
    played, findings = play(workers, program, START, Resume(2, "A", (yes("node1"), yes("node2"))))
    assert findings == []
    assert [move.do for move in played.ending] == ["continue"]


def test_a_finished_send_no_longer_asks(workers):
    answer = Resume(2, "A", (yes("node1[0]"),))
    played, findings = play(workers, Program((Map(Node(ASKS)),)), START, answer)
    assert [one.task.path for one in events(played, Read)[1].pending] == ["node1[1]"]
    assert findings == []


def test_a_refused_bare_answer_does_not_bind_the_caller_to_that_style(workers):
    bare = Resume(2, "A", (yes("main/task1[0]", "task1"),), by_id=False)
    played, _ = play(workers, Program(Work(tasks=((ASKS, ASKS),))), START, bare)
    assert ending_of(played, 2).status == "refused"
    assert events(played, Read)[-1].finished
    assert events(played, Stuck) == []


def test_a_stored_bare_answer_is_blamed_although_the_call_gave_the_same_answer(workers):
    later = Parallel(((Node(Work(questions=2)),), (Node(ASKS),)))
    bare = Resume(2, "A", (yes("subgraph1/node1", "node1"),), by_id=False)
    _, findings = play(workers, Program((Nested((Node(ASKS), later)),)), START, bare)
    causes = [finding.cause for finding in findings if finding.anomaly == "misrouted-answer"]
    assert causes == ["a stored bare answer is used again"]


def test_a_thread_that_holds_only_a_blank_checkpoint_gets_its_input_again(workers):
    program = Program((Node(),), input=Channel.DELTA)
    played, _ = play(workers, program, START, Disturb("crash", "put (step 1)"), durability="exit")
    assert [move.do for move in played.ending] == ["invoke"]
    assert events(played, Read)[-1].values["log"] == ["node1"]


def test_one_bug_has_one_signature_wherever_it_stands(workers):
    hides = Node(Work(tasks=((ASKS, ASKS),)))
    signatures = [
        [finding.signature for finding in play(workers, Program(blocks))[1]]
        for blocks in [(hides,), (Node(ASKS), Loop((hides,)), Node(ACTS))]
    ]
    assert signatures[0] == signatures[1]
    assert len(signatures[0]) == 1


def test_the_moves_follow_the_program_as_it_shrinks(workers):
    """The delay is needed throughout, while the name and the step in its label both change."""
    core = Parallel(((Node(ASKS),), (Node(writes=Channel.TOPIC),)))
    program = Program((Node(ASKS), Node(writes=Channel.TOPIC), core, Loop((Node(ACTS),))))
    moves = START, Resume(2, "A", (yes("node1"),)), Disturb("delay", "put (step 2)")
    evaluator = workers.evaluator(PLAN)
    verdict = evaluator.visit(Schedule(Setup(program=to_json(program)), moves))
    shrinker = ScheduleShrinker(evaluator, verdict.signatures[0], verdict, [Setup()])
    shrinker.shrink()
    shrunk = shrinker.best.schedule
    assert from_json(shrunk.setup.program) == Program((Node(writes=Channel.TOPIC), core))
    assert [move.do for move in shrunk.moves] == ["invoke", "delay"]


def test_a_search_spends_few_runs_on_each_program(testbed, tmp_path):
    plan = Plan(Target(GENERATED), "at-most-once", faults=())
    end = fuzz(
        testbed, plan, Limits(seed=1, seconds=None, runs=20, corpus=tmp_path), lambda _: None
    )
    assert json.loads(as_json(Summary(end)))["distinct_programs"] >= end.runs / 4
