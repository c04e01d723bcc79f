import pytest
from hypothesis import given, settings

from thawline.models.graph.program import Loop, Map, Nested, Node, Parallel, Program, Work, parts_of
from thawline.models.graph.program_json import from_json, to_json
from thawline.models.graph.shrinking import renaming, simpler, weight
from thawline.strategies.programs import programs


def asks(questions):
    return Node(Work(questions=questions))


@settings(max_examples=40)
@given(programs())
def test_each_step_is_lighter_and_well_formed(program):
    for smaller in simpler(program):
        assert weight(smaller) < weight(program)
        assert from_json(to_json(smaller)) == smaller


def test_steps_lead_to_the_one_part_that_matters():
    buried = Map(Nested((Node(), Loop((asks(3),)))))
    program = Program((Node(), Parallel(((asks(1),), (buried,)))), turns=2)

    def matters(candidate):
        return any(work.questions >= 2 for work in parts_of(candidate, Work))

    while smaller := next(filter(matters, simpler(program)), None):
        program = smaller
    assert program == Program((asks(2),))


@pytest.mark.parametrize(
    ("step", "names"),
    [
        (
            (asks(1), Nested((asks(3),)), asks(4)),
            {"node2": None, "node3": "node2", "node4": "node3"},
        ),
        ((asks(1), asks(4)), {"node2": None, "node3": None, "node4": "node2", "subgraph1": None}),
        ((asks(1), asks(2), asks(3), asks(4)), {"subgraph1": None}),
        ((asks(1), Nested((asks(1), asks(3))), asks(4)), {}),
    ],
)
def test_a_step_renumbers_what_follows_it(step, names):
    program = Program((asks(1), Nested((asks(2), asks(3))), asks(4)))
    [smaller] = [each for each in simpler(program) if each.main == step]
    assert renaming(program, smaller) == names


def test_tasks_are_renumbered_apart_from_the_work_of_their_nodes():
    program = from_json({"main": [{"node": {"work": {"tasks": [[{}, {"effect": True}]]}}}]})
    step = (Node(Work(tasks=((Work(effect=True),),))),)
    [smaller] = [each for each in simpler(program) if each.main == step]
    assert renaming(program, smaller) == {"task1": None, "task2": "task1"}
