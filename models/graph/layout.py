"""Turns a program into the nodes, edges and bodies that both the model and LangGraph run."""

from __future__ import annotations

import re
import zlib
from collections import Counter
from collections.abc import Mapping
from typing import assert_never

from thawline.models.graph.program import (
    Block,
    Blocks,
    Choice,
    Loop,
    Map,
    Moment,
    Nested,
    Node,
    Parallel,
    Program,
    Work,
    nodes_in,
)
from thawline.models.graph.spec import (
    START,
    Channel,
    Context,
    Entrypoint,
    Function,
    Graph,
    Join,
    Router,
    Send,
    State,
    Subgraph,
)
from thawline.models.values import Json, canonical

EFFECT = "record"
"""One name for all effects, so that a finding keeps its signature while its program shrinks."""

NUMBERED_NAME = re.compile(r"(?:node|task|subgraph|parallel|choice|loop|map)\d+")

_KEYS = {
    Channel.LAST_VALUE: "last",
    Channel.REDUCER: "log",
    Channel.TOPIC: "topic",
    Channel.DELTA: "delta",
}
_ITEM = "item"
"""The key that says which `Send`s led to a task, such as "[1][0]"."""


class Names:
    """Numbers the parts of a program by kind, in reading order."""

    def __init__(self) -> None:
        self._taken: Counter[str] = Counter()

    def take(self, kind: str) -> str:
        self._taken[kind] += 1
        return f"{kind}{self._taken[kind]}"


def lay_out(program: Program) -> Graph | Entrypoint:
    if isinstance(program.main, Work):
        return Entrypoint(_function("main", program.main, Names()))
    channels = {_KEYS[program.input]: program.input, **_channels_written(program.main)}
    return _Wiring(channels, Names()).graph(program.main, outputs=None)


def inputs_of(program: Program) -> tuple[Json, ...]:
    texts = [f"input {turn + 1}" for turn in range(program.turns)]
    if isinstance(program.main, Work):
        return tuple(texts)
    return tuple(_write(program.input, text) for text in texts)


def _channels_written(blocks: Blocks) -> dict[str, Channel]:
    return {_KEYS[node.writes]: node.writes for node, _ in nodes_in(blocks)}


def _write(channel: Channel, text: str) -> State:
    return {_KEYS[channel]: text if channel is Channel.LAST_VALUE else [text]}


class _Wiring:
    """Builds one graph. Each block hangs from one node and ends in one, for the next block."""

    def __init__(self, shared: Mapping[str, Channel], names: Names) -> None:
        self._shared = shared
        self._names = names
        self._channels = dict(shared)
        self._nodes: list[Function | Subgraph] = []
        self._edges: list[tuple[str, str]] = []
        self._routers: list[Router] = []
        self._joins: list[Join] = []
        self._pauses: dict[Moment, set[str]] = {moment: set() for moment in Moment}

    def graph(self, blocks: Blocks, outputs: frozenset[str] | None) -> Graph:
        self._sequence(blocks, after=START)
        return Graph(
            channels=self._channels,
            nodes=tuple(self._nodes),
            edges=tuple(self._edges),
            routers=tuple(self._routers),
            joins=tuple(self._joins),
            pause_before=frozenset(self._pauses[Moment.BEFORE]),
            pause_after=frozenset(self._pauses[Moment.AFTER]),
            outputs=outputs,
        )

    def _sequence(self, blocks: Blocks, after: str) -> str:
        for block in blocks:
            after = self._block(block, after)
        return after

    def _block(self, block: Block, after: str) -> str:
        match block:
            case Node() | Nested():
                name = self._worker(block)
                self._edges.append((after, name))
                return name
            case Parallel():
                join = self._junction(f"{self._names.take('parallel')}_end")
                ends = tuple(self._sequence(branch, after) for branch in block.branches)
                self._joins.append(Join(ends, join))
                return join
            case Choice():
                return self._choice(block, after)
            case Loop():
                return self._loop(block, after)
            case Map():
                return self._map(block, after)
            case _:
                assert_never(block)

    def _choice(self, choice: Choice, after: str) -> str:
        name = self._names.take("choice")
        end = self._junction(f"{name}_end")
        even = self._junction(f"{name}_even")
        odd = self._junction(f"{name}_odd") if choice.odd else end
        self._routers.append(
            Router(after, lambda state: [odd if canonical(state).count("yes") % 2 else even])
        )
        self._edges.append((self._sequence(choice.even, even), end))
        if choice.odd:
            self._edges.append((self._sequence(choice.odd, odd), end))
        return end

    def _loop(self, loop: Loop, after: str) -> str:
        name = self._names.take("loop")
        counter = f"{name}_laps"
        self._channels[counter] = Channel.LAST_VALUE

        async def count_lap(context: Context, state: State) -> State:
            return {counter: state.get(counter, 0) % loop.laps + 1}

        self._nodes.append(Function(name, count_lap))
        self._edges.append((after, name))
        end = self._junction(f"{name}_end")
        last = self._sequence(loop.body, name)
        self._routers.append(
            Router(last, lambda state: [name if state[counter] < loop.laps else end])
        )
        return end

    def _map(self, block: Map, after: str) -> str:
        end = self._junction(f"{self._names.take('map')}_end")
        worker = self._worker(block.worker)

        def send_each(state: State) -> list[Send]:
            items = [f"{state.get(_ITEM, '')}[{index}]" for index in range(block.sends)]
            shared = {key: state[key] for key in self._shared if key in state}
            return [Send(worker, {**shared, _ITEM: item}) for item in items]

        self._routers.append(Router(after, send_each))
        self._edges.append((worker, end))
        return end

    def _junction(self, name: str) -> str:
        self._nodes.append(Function(name, _write_nothing))
        return name

    def _worker(self, block: Node | Nested) -> str:
        node = self._node(block) if isinstance(block, Node) else self._subgraph(block)
        self._nodes.append(node)
        return node.name

    def _node(self, node: Node) -> Function:
        function = _function(self._names.take("node"), node.work, self._names)
        if node.pause:
            self._pauses[node.pause].add(function.name)

        async def write_result(context: Context, state: State) -> State:
            return _write(node.writes, await function.body(context, state))

        return Function(function.name, write_result, function.retries)

    def _subgraph(self, nested: Nested) -> Subgraph:
        name = self._names.take("subgraph")
        wiring = _Wiring({**self._shared, _ITEM: Channel.LAST_VALUE}, self._names)
        graph = wiring.graph(nested.body, outputs=frozenset(_channels_written(nested.body)))
        return Subgraph(name, graph, adapter=_without_input if nested.invoked else None)


async def _write_nothing(context: Context, state: State) -> State:
    return {}


def _without_input(given: State, output: State) -> State:
    """A subgraph hands its input back, and the parent's reducers would append it again."""
    return {
        key: value[len(given.get(key, ())) :] if isinstance(value, list) else value
        for key, value in output.items()
    }


def _function(name: str, work: Work, names: Names) -> Function:
    """Its body returns its label, its tasks' results and its answers: "node1(task1(no), yes)"."""
    rounds = [
        [_function(names.take("task"), task, names) for task in tasks] for tasks in work.tasks
    ]

    async def do_work(context: Context, argument: State) -> str:
        item = argument.get(_ITEM, "")
        label = name + item
        seen = _fingerprint(argument)
        gathered: list[Json] = []
        if work.fails is Moment.BEFORE:
            await context.fail_first_attempt()
        for functions in rounds:
            gathered += await context.call(
                functions, {_ITEM: item, "seen": seen, "earlier": list(gathered)}
            )
        for number in range(1, work.questions + 1):
            gathered.append(await context.ask(f"{label} question {number}"))
        if work.fails is Moment.AFTER:
            await context.fail_first_attempt()
        result = f"{label}({', '.join(map(str, gathered))})" if gathered else label
        if work.effect and gathered[-1:] != ["no"]:
            await context.perform(EFFECT, {"result": result, "seen": seen})
        return result

    return Function(name, do_work, retries=work.fails is not None)


def _fingerprint(value: Json) -> str:
    """Short enough for a report, yet it shows when a task has read the wrong state."""
    return f"{zlib.crc32(canonical(value).encode()):08x}"
