from dataclasses import replace

import pytest

from thawline.models.graph.interpreter import GraphModel
from thawline.models.graph.layout import inputs_of, lay_out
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
from thawline.models.graph.spec import Channel
from thawline.models.reference import Answers, Input, Proceed, Task

ASKS = Node(Work(questions=1))


class Thread:
    """Grows a script step by step. `now` is its outcome."""

    def __init__(self, main):
        program = Program(main, turns=2)
        self.model = GraphModel(lay_out(program))
        self.inputs = inputs_of(program)
        self.script = ()
        self.invoke(0)

    def take(self, step):
        self.script += (step,)
        self.now = self.model.outcome(self.script)
        return self.now

    def invoke(self, turn):
        return self.take(Input(turn, self.inputs[turn]))

    def answer(self, answer, index=0):
        return self.take(Answers(((self.now.pending[index], answer),)))


def test_a_task_is_named_by_nesting_send_call_and_visit():
    caller = Node(Work(tasks=((Work(),), (Work(),))))
    outcome = Thread((Loop((Nested((Map(caller, sends=2),)),), laps=2),)).now
    assert {task.path for task in outcome.executions if "task2" in task.path} == {
        "subgraph1/node1[0]/task2[1]",
        "subgraph1/node1[1]/task2[1]",
        "subgraph1#2/node1[0]/task2[1]",
        "subgraph1#2/node1[1]/task2[1]",
    }


def test_a_partial_answer_shows_its_writes_and_asks_the_rest_again():
    thread = Thread((Parallel(((ASKS,), (ASKS,))),))
    first, _ = thread.now.pending
    outcome = thread.answer("no", index=1)
    assert outcome.values == {"log": ["input 1", "node2(no)"]}
    assert outcome.pending == (first,)
    outcome = thread.answer("yes")
    assert outcome.values == {"log": ["input 1", "node1(yes)", "node2(no)"]}
    assert outcome.executions[Task(0, "node1")] == 3
    assert outcome.executions[Task(0, "node2")] == 2


def test_a_finished_task_keeps_its_one_effect_while_its_parent_reruns():
    thread = Thread(Work(tasks=((Work(effect=True),),), questions=2))
    thread.answer("yes")
    outcome = thread.answer("no")
    assert outcome.returned == "main(task1, yes, no)"
    assert [effect.task for effect in outcome.effects] == [Task(0, "main/task1[0]")]
    assert outcome.executions == {Task(0, "main"): 3, Task(0, "main/task1[0]"): 1}


@pytest.mark.parametrize(("fails", "executions"), [(Moment.BEFORE, 4), (Moment.AFTER, 3)])
def test_each_start_that_reaches_the_failure_is_retried(fails, executions):
    outcome = Thread((Node(Work(questions=1, fails=fails)),)).answer("yes")
    assert outcome.executions == {Task(0, "node1"): executions}


@pytest.mark.parametrize(("answer", "last"), [("no", "node2"), ("yes", "node3")])
def test_an_answer_steers_a_choice(answer, last):
    outcome = Thread((ASKS, Choice(even=(Node(),), odd=(Node(),)))).answer(answer)
    assert outcome.values["log"][2:] == [last]


def test_adjacent_breakpoints_pause_once():
    thread = Thread((Node(pause=Moment.AFTER), Node(pause=Moment.BEFORE)))
    assert (thread.now.finished, thread.now.pending) == (False, ())
    assert thread.take(Proceed()).finished


def test_a_proceed_answers_nothing():
    thread = Thread((ASKS,))
    pending = thread.now.pending
    assert thread.take(Proceed()).pending == pending


def test_new_input_drops_the_whole_unfinished_superstep():
    thread = Thread((Parallel(((ASKS,), (Node(),))),))
    outcome = thread.invoke(1)
    assert outcome.values == {"log": ["input 1", "input 2", "node2"]}
    assert [question.task for question in outcome.pending] == [Task(1, "node1")]


@pytest.mark.parametrize(
    ("invoked", "log"), [(False, ["input 1", "input 1", "node1"]), (True, ["input 1", "node1"])]
)
def test_a_subgraph_added_as_a_node_hands_its_input_back(invoked, log):
    assert Thread((Nested((Node(),), invoked),)).now.values == {"log": log}


def test_an_empty_topic_is_absent_and_an_empty_reducer_is_not():
    outcome = Thread((ASKS, Node(writes=Channel.TOPIC), Node(writes=Channel.DELTA))).now
    assert outcome.values == {"log": ["input 1"], "delta": []}


@pytest.mark.parametrize("change", [{"position": 1}, {"payload": "?"}, {"task": Task(1, "node1")}])
def test_an_answer_to_another_question_is_refused(change):
    thread = Thread((ASKS,))
    with pytest.raises(ValueError, match="is not pending"):
        thread.take(Answers(((replace(thread.now.pending[0], **change), "yes"),)))


def test_a_script_must_start_with_an_input():
    with pytest.raises(ValueError, match="starts with an Input"):
        Thread((ASKS,)).model.outcome((Proceed(),))


def test_parallel_writes_to_a_last_value_are_refused():
    with pytest.raises(ValueError, match="write the last value 'last'"):
        Thread((Map(Node(writes=Channel.LAST_VALUE)),))
