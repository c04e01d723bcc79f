"""Draws well-formed programs. Every choice shrinks toward one node that does nothing."""

from functools import cache
from itertools import chain
from typing import TypeAlias, TypeVar

from hypothesis import strategies as st

from thawline.models.graph.program import (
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
    contents_of,
)
from thawline.models.graph.spec import Channel

T = TypeVar("T")
_Compound: TypeAlias = Nested | Parallel | Map | Loop | Choice

SIZE = 4
"""What each top-level block may spend. A block that multiplies its body halves the allowance."""


def _among(*options: T) -> st.SearchStrategy[T]:
    """Shrinks toward the first option. Repeats set the odds."""
    return st.sampled_from(options)


_LIST_CHANNELS = (*[Channel.REDUCER] * 3, Channel.DELTA, Channel.DELTA, Channel.TOPIC)
_list_channels = _among(*_LIST_CHANNELS)
_channels = _among(*_LIST_CHANNELS, Channel.LAST_VALUE, Channel.LAST_VALUE)
_rarely = _among(*[False] * 6, True)
_nearly_always = _among(False, *[True] * 15)
_rare_moments = _among(*[None] * 12, Moment.BEFORE, Moment.AFTER)
_questions = _among(0, 0, 0, 1, 1, 2)
_counts = _among(1, 2, 2, 2, 3)
# The shrinker deletes at most five choices at a time, so a bare node must take fewer to draw.
_kinds = _among("bare", *["node"] * 6, *["nested", "parallel", "map", "loop", "choice"] * 2)


@st.composite
def programs(draw: st.DrawFn) -> Program:
    turns = draw(_among(1, 1, 2))
    if draw(_rarely):
        return Program(draw(_work(SIZE, calls_tasks=True)), turns)
    main = draw(_blocks(SIZE, concurrent=False))
    return Program(main, turns, input=draw(_channels))


@cache
def _blocks(size: int, concurrent: bool) -> st.SearchStrategy[Blocks]:
    length_max = 3 if size == SIZE else 2 if size > 1 else 1
    stretches = st.lists(_stretch(size, concurrent), min_size=1, max_size=length_max)
    return stretches.map(lambda drawn: tuple(chain.from_iterable(drawn)))


@cache
@st.composite
def _stretch(draw: st.DrawFn, size: int, concurrent: bool) -> Blocks:
    """One block or, seldom, just its contents: the shrinker's way to unwrap it in one step."""
    kind = draw(_kinds)
    if kind == "bare":
        return (Node(),)
    if kind == "node" or size <= 1:
        return (draw(_node(size, concurrent)),)
    block = _compound(draw, kind, size, concurrent)
    return (block,) if draw(_nearly_always) else contents_of(block)


def _compound(draw: st.DrawFn, kind: str, size: int, concurrent: bool) -> _Compound:
    if kind == "nested":
        return draw(_nested(size, concurrent))
    if kind == "parallel":
        branches = st.lists(_blocks(size // 2, True), min_size=2, max_size=2 + size // SIZE)
        return Parallel(tuple(draw(branches)))
    if kind == "map":
        worker = draw(st.one_of(_node(1, True), _nested(size // 2 + 1, True)))
        return Map(worker, sends=draw(_counts))
    if kind == "loop":
        return Loop(draw(_blocks(size // 2, concurrent)), laps=draw(_counts))
    branch = _blocks(size // 2, concurrent)
    return Choice(even=draw(branch), odd=draw(st.one_of(st.just(()), branch)))


@cache
def _nested(size: int, concurrent: bool) -> st.SearchStrategy[Nested]:
    return st.builds(Nested, _blocks(size - 1, concurrent), st.booleans())


@cache
@st.composite
def _node(draw: st.DrawFn, size: int, concurrent: bool) -> Node:
    return Node(
        work=draw(_work(size, calls_tasks=draw(_rarely))),
        # Two writes to a last value in one superstep are an error.
        writes=draw(_list_channels if concurrent else _channels),
        pause=draw(_rare_moments),
    )


@cache
@st.composite
def _work(draw: st.DrawFn, size: int, calls_tasks: bool) -> Work:
    rounds: list[list[Work]] = []
    if calls_tasks:
        rounds = draw(st.lists(_round(size // 2), min_size=1, max_size=2 if size > 1 else 1))
    return Work(
        tasks=tuple(map(tuple, rounds)),
        questions=draw(_questions),
        effect=draw(st.booleans()),
        fails=draw(_rare_moments),
    )


@cache
def _round(size: int) -> st.SearchStrategy[list[Work]]:
    tasks = _rarely.flatmap(lambda nests: _work(size // 2, calls_tasks=nests and size > 1))
    return st.lists(tasks, min_size=1, max_size=2)
