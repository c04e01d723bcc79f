"""One caller who drives a real graph, without the engine, and holds it against its reference."""

import asyncio
import importlib
import inspect
import random
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from unittest.mock import patch

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from thawline.models.apps.catalog import App
from thawline.models.reference import Answers, Input, Proceed, Script
from thawline.models.values import canonical, matches

DURABILITIES = ("sync", "async", "exit")


def draw_script(app: App, seed: int, abandon_odds: float = 0.1) -> Script:
    """Answers singly or together to the end, and at times gives the next input while paused."""
    draw = random.Random(seed)
    script: Script = ()
    for turn, value in enumerate(app.inputs):
        script += (Input(turn, value),)
        while not (outcome := app.reference.outcome(script)).finished:
            if turn + 1 < len(app.inputs) and draw.random() < abandon_odds:
                break
            if not outcome.pending:
                script += (Proceed(),)
                continue
            chosen = draw.sample(outcome.pending, draw.randint(1, len(outcome.pending)))
            given = tuple((each, draw.choice(app.answers(each.payload))) for each in chosen)
            script += (Answers(given),)
    return script


def disagreements(app: App, script: Script, use_async: bool, durability: str, *program) -> dict:
    """For the first call that departs from the model: {aspect: (expected, observed)}."""
    module = importlib.import_module(app.module)
    graph = module.build(InMemorySaver(), use_async, *program)
    starts = _TaskStarts()
    thread = {"configurable": {"thread_id": "1"}}
    config = {**thread, "callbacks": [starts], "recursion_limit": 1000}
    ids = {}
    with _ledger_of(module) as ledger:
        for length, step in enumerate(script, start=1):
            request = _request(step, ids)
            if use_async:
                result = asyncio.run(graph.ainvoke(request, config, durability=durability))
            else:
                result = graph.invoke(request, config, durability=durability)
            interrupts = result.pop("__interrupt__", ()) if isinstance(result, dict) else ()
            # Payloads are unique among the pending. A subgraph lists some questions twice.
            ids = {canonical(interrupt.value): interrupt.id for interrupt in interrupts}
            expected = app.reference.outcome(script[:length])
            state = graph.get_state(thread)
            aspects = {
                "finished": (expected.finished, not state.tasks),
                "returned": (expected.returned, _plain(result)),
                "values": (expected.values, _plain(state.values)),
                "pending": (
                    sorted(canonical(question.payload) for question in expected.pending),
                    sorted(ids),
                ),
                "effects": (
                    sorted(canonical([each.name, each.arguments]) for each in expected.effects),
                    sorted(map(canonical, ledger)),
                ),
                "executions": (_by_name(expected.executions), dict(Counter(starts.names))),
            }
            if departures := {name: pair for name, pair in aspects.items() if not matches(*pair)}:
                return departures
    return {}


def _request(step, ids):
    if isinstance(step, Answers):
        answers = {ids[canonical(question.payload)]: answer for question, answer in step.given}
        return Command(resume=answers)
    return step.value if isinstance(step, Input) else None


def _by_name(executions) -> dict:
    counts = Counter()
    for task, count in executions.items():
        counts[re.split(r"[\[#]", task.path.split("/")[-1])[0]] += count
    return dict(counts)


def _plain(value):
    if isinstance(value, BaseMessage):
        calls = [
            {"name": call["name"], "args": call["args"]}
            for call in getattr(value, "tool_calls", ())
        ]
        message = {"role": value.type, "content": value.content}
        return {**message, "tool_calls": calls} if calls else message
    if isinstance(value, dict):
        return {key: _plain(part) for key, part in value.items()}
    return [_plain(part) for part in value] if isinstance(value, list) else value


class _TaskStarts(BaseCallbackHandler):
    """Counts a run as a task's if it is a node of a graph, or is called by name from a node."""

    run_inline = True

    def __init__(self) -> None:
        self.names = []

    def on_chain_start(self, serialized, inputs, *, name, tags, **details) -> None:
        is_node = any(tag.startswith("graph:step:") for tag in tags) and name != "__start__"
        if is_node or name.startswith("task"):
            self.names.append(name)


@contextmanager
def _ledger_of(module) -> Iterator[list]:
    """Stands in for the engine's ledger."""
    ledger = []

    def perform(name, arguments):
        ledger.append([name, arguments])

    async def aperform(name, arguments):
        perform(name, arguments)

    def recorder(function):
        signature = inspect.signature(function)
        return lambda *args: perform(function.__name__, signature.bind(*args).arguments)

    stand_ins = {
        name: recorder(function)
        for name, function in vars(module).items()
        if hasattr(function, "__wrapped__") and function.__module__ == module.__name__
    }
    stand_ins |= {
        "perform": perform,
        "aperform": aperform,
        "has_run": lambda name: any(entry[0] == name for entry in ledger),
    }
    with patch.dict(vars(module), stand_ins):
        yield ledger
