"""Apps that meet the kinds of fault in LangGraph's public bug reports."""

from typing import Annotated, TypedDict

from langgraph.channels import Topic
from langgraph.channels.delta import DeltaChannel
from langgraph.graph import END, START, StateGraph
from langgraph.types import interrupt


def act(what):
    pass


def concatenate(current, batches):
    return [*(current or []), *(item for batch in batches for item in batch)]


class State(TypedDict, total=False):
    topic: str
    first: str
    second: str


class WithTopic(State, total=False):
    trail: Annotated[list, Topic(str, accumulate=True)]


class WithDelta(State, total=False):
    trail: Annotated[list, DeltaChannel(concatenate)]


def line(state, *nodes):
    return StateGraph(state).add_sequence(nodes).add_edge(START, nodes[0].__name__)


def side_by_side(*nodes):
    graph = StateGraph(State)
    for node in nodes:
        graph.add_node(node).add_edge(START, node.__name__)
    return graph


def marking(name):
    def node(state):
        act(name)
        return {"trail": [name]}

    node.__name__ = name
    return node


def ask_twice(state):
    return {"first": interrupt("Publish?"), "second": interrupt("Announce too?")}


def ask_first(state):
    return {"first": interrupt("Publish?")}


def ask_second(state):
    return {"second": interrupt("Announce?")}


def publish(state):
    act(f"publish:{state['first']}")
    return {"topic": "published"}


def record_choice(state):
    return {"trail": [interrupt("Which one?")]}


def quote_then_ask(state):
    act("quote")
    return ask_first(state)


def stocked(state):
    act("check stock")
    return "ship"


def tag(state):
    act(f"tag:{state['topic']}")
    return {"first": state["topic"]}


def inside(graph):
    return StateGraph(State).add_node("inner", graph.compile()).add_edge(START, "inner")


two_questions = line(State, ask_twice, publish)
approval = line(State, ask_first, publish)
no_questions = line(State, tag, publish)
topic_trail = line(WithTopic, marking("wash"), marking("dry"), marking("fold"))
delta_choice = line(WithDelta, marking("propose"), record_choice)
delta_trail = line(WithDelta, marking("open"), marking("mend"), marking("close"))
effect_before_question = side_by_side(quote_then_ask, ask_second)
parallel_in_subgraph = inside(side_by_side(ask_first, ask_second))
steps_in_subgraph = inside(line(State, tag, publish, ask_second))
effect_in_router = (
    StateGraph(State)
    .add_node(tag)
    .add_node("ship", publish)
    .add_edge(START, "tag")
    .add_conditional_edges("tag", stocked, ["ship", END])
)
