"""The programs that are one step simpler than a given one, and what each step renames."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeVar, assert_never

from thawline.models.graph.program import (
    Block,
    Blocks,
    Choice,
    Loop,
    Map,
    Nested,
    Node,
    Parallel,
    Program,
    Work,
    contents_of,
    parts_of,
)
from thawline.models.graph.spec import Channel

T = TypeVar("T")

_KINDS: dict[type, str] = {
    Node: "node",
    Nested: "subgraph",
    Parallel: "parallel",
    Choice: "choice",
    Loop: "loop",
    Map: "map",
}


def weight(program: Program) -> int:
    """Falls with each step of `simpler`, so shrinking ends."""
    total = program.turns + (program.input is not Channel.REDUCER)
    for part in parts_of(program, object):
        match part:
            case Work():
                total += 2 + part.questions + part.effect + bool(part.fails)
            case Node():
                total += (part.writes is not Channel.REDUCER) + bool(part.pause)
            case Loop():
                total += 1 + part.laps
            case Map():
                total += 1 + part.sends
            case Nested():
                total += 2 + part.invoked
            case Parallel() | Choice():
                total += 2
    return total


def simpler(program: Program) -> list[Program]:
    """The boldest step first. Each is well-formed if `program` is."""
    main = program.main
    mains = _works(main) if isinstance(main, Work) else _sequences(main, least=1)
    programs = [
        *(replace(program, main=each) for each in mains),
        replace(program, turns=1),
        replace(program, input=Channel.REDUCER),
    ]
    return sorted((each for each in dict.fromkeys(programs) if each != program), key=weight)


def _each_of(
    items: tuple[T, ...], least: int, shrink: Callable[[T], Iterator[T]]
) -> Iterator[tuple[T, ...]]:
    for index, item in enumerate(items):
        before, after = items[:index], items[index + 1 :]
        if len(items) > least:
            yield (*before, *after)
        for smaller in shrink(item):
            yield (*before, smaller, *after)


def _sequences(blocks: Blocks, least: int = 1) -> Iterator[Blocks]:
    yield from _each_of(blocks, least, _blocks)
    for index, block in enumerate(blocks):
        if not isinstance(block, Node):
            yield (*blocks[:index], *contents_of(block), *blocks[index + 1 :])


def _blocks(block: Block) -> Iterator[Block]:
    if not isinstance(block, Node):
        yield Node()
    match block:
        case Node():
            yield from (replace(block, work=work) for work in _works(block.work))
            yield replace(block, writes=Channel.REDUCER)
            yield replace(block, pause=None)
        case Parallel():
            yield from map(Parallel, _each_of(block.branches, 2, _sequences))
        case Choice():
            yield from (replace(block, even=even) for even in _sequences(block.even))
            yield from (replace(block, odd=odd) for odd in _sequences(block.odd, least=0))
        case Loop():
            yield from (replace(block, body=body) for body in _sequences(block.body))
            yield replace(block, laps=max(1, block.laps - 1))
        case Nested():
            yield from (replace(block, body=body) for body in _sequences(block.body))
            yield replace(block, invoked=False)
        case Map():
            for worker in _sequences((block.worker,)):
                if len(worker) == 1 and isinstance(worker[0], Node | Nested):
                    yield replace(block, worker=worker[0])
            yield replace(block, sends=max(1, block.sends - 1))
        case _:
            assert_never(block)


def _works(work: Work) -> Iterator[Work]:
    yield Work()
    for tasks in _each_of(work.tasks, 0, lambda together: _each_of(together, 1, _works)):
        yield replace(work, tasks=tasks)
    yield replace(work, questions=max(0, work.questions - 1))
    yield replace(work, effect=False)
    yield replace(work, fails=None)


def renaming(program: Program, smaller: Program) -> dict[str, str | None]:
    """The new name of each part that a step of `simpler` renumbers, or None if it drops it.

    A step drops one stretch of the reading order, and keeps the very objects that follow it.
    """
    names: dict[str, str | None] = {}
    after = _by_kind(smaller)
    for kind, old in _by_kind(program).items():
        new = after[kind]
        kept = len(new)
        shift = len(old) - kept
        while kept and kept + shift and new[kept - 1] is old[kept + shift - 1]:
            kept -= 1
        for number in range(kept + 1, len(old) + 1) if shift else ():
            names[f"{kind}{number}"] = f"{kind}{number - shift}" if number - shift > kept else None
    return names


def _by_kind(program: Program) -> defaultdict[str, list[object]]:
    parts: defaultdict[str, list[object]] = defaultdict(list)
    own_work: object = program.main
    for part in parts_of(program, object):
        if isinstance(part, Node):
            own_work = part.work
        if isinstance(part, Work):
            if part is not own_work:
                parts["task"].append(part)
            own_work = None
        elif type(part) in _KINDS:
            parts[_KINDS[type(part)]].append(part)
    return parts
