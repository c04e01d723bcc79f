"""A generated program, as data that a case file holds and a person can edit.

Programs are trees of blocks, so each one ends, and none stands an effect before a question of the
same task. A correct LangGraph therefore runs each of their effects exactly once.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, is_dataclass
from enum import StrEnum
from itertools import chain
from typing import TypeAlias, TypeVar, assert_never

from thawline.models.graph.spec import Channel

T = TypeVar("T")


class Moment(StrEnum):
    BEFORE = "before"
    AFTER = "after"


@dataclass(frozen=True)
class Work:
    """What a node, a `@task` or an entrypoint does, in the order of these fields."""

    tasks: tuple[tuple[Work, ...], ...] = ()
    """Rounds of `@task` calls. Those of one round run at once."""
    questions: int = 0
    effect: bool = False
    """Whether it acts, unless the answer to its last question is "no"."""
    fails: Moment | None = None
    """Where each first attempt raises, to be retried: before or after the tasks and questions."""


@dataclass(frozen=True)
class Node:
    """Does its work, and writes its name and the answers that it got."""

    work: Work = Work()
    writes: Channel = Channel.REDUCER
    pause: Moment | None = None
    """A static breakpoint."""


@dataclass(frozen=True)
class Parallel:
    """Fans out, and joins when every branch has ended."""

    branches: tuple[Blocks, ...]


@dataclass(frozen=True)
class Choice:
    """Branches on whether the state holds an even or an odd number of "yes" answers."""

    even: Blocks
    odd: Blocks = ()


@dataclass(frozen=True)
class Loop:
    body: Blocks
    laps: int = 2


@dataclass(frozen=True)
class Nested:
    """A subgraph: either added as a node, or invoked by one."""

    body: Blocks
    invoked: bool = False


@dataclass(frozen=True)
class Map:
    """Runs `worker` through `sends` simultaneous `Send`s."""

    worker: Node | Nested
    sends: int = 2


Block: TypeAlias = Node | Parallel | Choice | Loop | Nested | Map
Blocks: TypeAlias = tuple[Block, ...]


@dataclass(frozen=True)
class Program:
    main: Blocks | Work
    """The blocks of a `StateGraph`, or the work of an `@entrypoint`."""
    turns: int = 1
    input: Channel = Channel.REDUCER
    """Where a `StateGraph` takes its input."""


def parts_of(value: object, kind: type[T]) -> Iterator[T]:
    """Every `kind` in a program, or in a part of one, in reading order."""
    if isinstance(value, kind):
        yield value
    if is_dataclass(value) or isinstance(value, tuple):
        for part in value if isinstance(value, tuple) else vars(value).values():
            yield from parts_of(part, kind)


def contents_of(block: Parallel | Choice | Loop | Nested | Map) -> Blocks:
    """What is left when the block is unwrapped."""
    match block:
        case Parallel():
            return tuple(chain.from_iterable(block.branches))
        case Choice():
            return block.even + block.odd
        case Map():
            return (block.worker,)
        case _:
            return block.body


def nodes_in(blocks: Blocks, concurrent: bool = False) -> Iterator[tuple[Node, bool]]:
    """Each node, and whether it may share a superstep with another."""
    for block in blocks:
        match block:
            case Node():
                yield block, concurrent
            case Parallel():
                for branch in block.branches:
                    yield from nodes_in(branch, concurrent=True)
            case Choice():
                yield from nodes_in(block.even + block.odd, concurrent)
            case Loop() | Nested():
                yield from nodes_in(block.body, concurrent)
            case Map():
                yield from nodes_in((block.worker,), concurrent=True)
            case _:
                assert_never(block)
