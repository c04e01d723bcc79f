import json
import re

import pytest
from hypothesis import given, settings

from thawline.models.graph.describe import describe
from thawline.models.graph.layout import lay_out
from thawline.models.graph.program import Work
from thawline.models.graph.program_json import from_json, to_json
from thawline.models.graph.spec import Subgraph
from thawline.strategies.programs import programs

NODE = {"node": {}}
seeded = settings(max_examples=100, derandomize=True, database=None, deadline=None)


def nested(depth):
    block = NODE
    for _ in range(depth):
        block = {"nested": {"body": [block]}}
    return block


@seeded
@given(programs())
def test_a_program_survives_a_case_file(program):
    assert from_json(json.loads(json.dumps(to_json(program)))) == program


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ([], "program: expected an object"),
        ({}, "'main' is missing"),
        ({"main": []}, "program.main: expected a list of 1 or more"),
        ({"main": [NODE], "turn": 1}, "expected a key among main, turns, input, found 'turn'"),
        ({"main": [NODE], "turns": True}, "program.turns: expected a whole number from 1 to 2"),
        ({"main": [{"nod": {}}]}, "program.main[0]: expected an object with one key among node"),
        ({"main": [{"node": {"writes": []}}]}, "node.writes: expected one of last-value, reducer"),
        ({"main": {"effect": 1}}, "program.main.effect: expected true or false"),
        ({"main": [{"loop": {"body": [NODE], "laps": 10**9}}]}, "laps: expected a whole number"),
        ({"main": [{"map": {"worker": {"loop": {}}}}]}, "one key among node, nested"),
        ({"main": [{"map": {"worker": {"node": {"writes": "last-value"}}}}]}, "cannot write"),
        ({"main": [nested(5000)]}, "nested more than 32 levels deep"),
    ],
)
def test_a_malformed_program_is_refused_with_its_cause(value, cause):
    with pytest.raises(ValueError, match=re.escape(cause)):
        from_json(value)


def test_a_description_is_an_outline():
    asks = {"node": {"work": {"tasks": [[{"effect": True}]], "questions": 2}, "pause": "before"}}
    branches = [[asks], [{"map": {"worker": nested(1)}}]]
    assert describe(from_json({"main": [{"parallel": {"branches": branches}}], "turns": 2})) == [
        "graph with reducer input, invoked twice",
        "  parallel1: all at once",
        "    branch",
        "      node1: calls 1 task, asks 2 questions, writes reducer, breakpoint before",
        "        task1: has an effect",
        "    branch",
        "      map1: 2 Sends",
        "        subgraph1: added as a node",
        "          node2: writes reducer",
    ]


def breakpoints_before(graph):
    inner = [breakpoints_before(node.graph) for node in graph.nodes if isinstance(node, Subgraph)]
    return graph.pause_before.union(*inner)


@seeded
@given(programs().filter(lambda program: not isinstance(program.main, Work)))
def test_a_description_calls_nodes_what_the_run_calls_them(program):
    described = re.findall(r"(node\d+):.*breakpoint before", "\n".join(describe(program)))
    assert set(described) == breakpoints_before(lay_out(program))
