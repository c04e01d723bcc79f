"""A program as an outline for reports, under the names that its nodes have in a run."""

from collections.abc import Iterable, Iterator
from typing import assert_never

from thawline.models.graph.layout import Names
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
)


def describe(program: Program) -> list[str]:
    turns = ", invoked twice" if program.turns == 2 else ""
    if isinstance(program.main, Work):
        heading, lines = f"entrypoint{turns}", _work("main", program.main, [], Names())
    else:
        heading, lines = f"graph with {program.input} input{turns}", _blocks(program.main, Names())
    return list(_under(heading, lines))


def _under(heading: str, lines: Iterable[str]) -> Iterator[str]:
    yield heading
    for line in lines:
        yield f"  {line}"


def _blocks(blocks: Blocks, names: Names) -> Iterator[str]:
    for block in blocks:
        match block:
            case Node():
                notes = [f"writes {block.writes}"]
                if block.pause:
                    notes.append(f"breakpoint {block.pause}")
                yield from _work(names.take("node"), block.work, notes, names)
            case Parallel():
                yield f"{names.take('parallel')}: all at once"
                for branch in block.branches:
                    yield from _under("  branch", (f"  {line}" for line in _blocks(branch, names)))
            case Choice():
                heading = f"{names.take('choice')}: if the state holds an even number of yeses"
                yield from _under(heading, _blocks(block.even, names))
                if block.odd:
                    yield from _under("otherwise", _blocks(block.odd, names))
            case Loop():
                heading = f"{names.take('loop')}: {_counted(block.laps, 'lap')}"
                yield from _under(heading, _blocks(block.body, names))
            case Nested():
                how = "invoked by a node" if block.invoked else "added as a node"
                yield from _under(f"{names.take('subgraph')}: {how}", _blocks(block.body, names))
            case Map():
                heading = f"{names.take('map')}: {_counted(block.sends, 'Send')}"
                yield from _under(heading, _blocks((block.worker,), names))
            case _:
                assert_never(block)


def _work(name: str, work: Work, notes: list[str], names: Names) -> Iterator[str]:
    deeds = [
        work.fails is Moment.BEFORE and "fails once",
        *(f"calls {_counted(len(tasks), 'task')}" for tasks in work.tasks),
        work.questions and f"asks {_counted(work.questions, 'question')}",
        work.fails is Moment.AFTER and "fails once",
        work.effect and "has an effect",
        *notes,
    ]
    summary = ", ".join(deed for deed in deeds if isinstance(deed, str)) or "returns"
    lines = (
        line
        for tasks in work.tasks
        for task in tasks
        for line in _work(names.take("task"), task, [], names)
    )
    return _under(f"{name}: {summary}", lines)


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}" + ("" if count == 1 else "s")
