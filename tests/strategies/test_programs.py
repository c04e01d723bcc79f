import random

import pytest
from hypothesis import Phase, find, given, settings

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
    parts_of,
)
from thawline.models.graph.spec import Channel
from thawline.strategies.programs import programs


def has(kind, condition=lambda part: True):
    return lambda program: any(map(condition, parts_of(program, kind)))


FEATURES = {
    "sequence": has(Program, lambda it: isinstance(it.main, tuple) and len(it.main) > 1),
    "entrypoint": has(Program, lambda it: isinstance(it.main, Work)),
    "second turn": has(Program, lambda it: it.turns == 2),
    "choice": has(Choice, lambda it: it.odd),
    "loop": has(Loop, lambda it: it.laps > 1),
    "send to a subgraph": has(Map, lambda it: isinstance(it.worker, Nested)),
    "subgraph as a node": has(Nested, lambda it: not it.invoked),
    "invoked subgraph": has(Nested, lambda it: it.invoked),
    "tasks in a node": has(Node, lambda it: it.work.tasks),
    "several questions": has(Work, lambda it: it.questions > 1),
    "parallel questions": has(
        Parallel, lambda it: all(map(has(Work, lambda work: work.questions), it.branches))
    ),
    **{f"breakpoint {at}": has(Node, lambda it, at=at: it.pause is at) for at in Moment},
    **{f"failure {at}": has(Work, lambda it, at=at: it.fails is at) for at in Moment},
    **{kind: has(Node, lambda it, kind=kind: it.writes is kind) for kind in Channel},
}


def test_a_few_hundred_programs_have_every_feature():
    missing = set(FEATURES)

    @settings(max_examples=300, derandomize=True, database=None, deadline=None)
    @given(programs())
    def note(program):
        missing.difference_update(name for name, is_in in FEATURES.items() if is_in(program))

    note()
    assert missing == set()


@pytest.mark.parametrize(
    ("condition", "smallest"),
    [
        (lambda program: True, (Node(),)),
        (has(Node, lambda it: it.work.questions == 2), (Node(Work(questions=2)),)),
        (has(Node, lambda it: it.pause is Moment.AFTER), (Node(pause=Moment.AFTER),)),
        (has(Parallel), (Parallel(((Node(),), (Node(),))),)),
        (has(Nested), (Nested((Node(),)),)),
        (has(Loop), (Loop((Node(),), laps=1),)),
    ],
)
def test_a_program_shrinks_to_what_the_failure_needs(condition, smallest):
    search = settings(max_examples=500, database=None, phases=[Phase.generate, Phase.shrink])
    assert find(programs(), condition, settings=search, random=random.Random(0)) == Program(
        smallest
    )
