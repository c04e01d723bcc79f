"""Programs to and from JSON. A field that has its default is left out."""

from collections.abc import Callable, Mapping
from dataclasses import MISSING, fields, is_dataclass
from enum import StrEnum
from typing import Any, TypeAlias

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
    nodes_in,
)
from thawline.models.graph.spec import Channel
from thawline.models.values import Json

# Well above what the strategy draws, and low enough that a slip of the finger cannot hang a run.
DEPTH_MAX = 32
COUNT_MAX = 9

_BLOCKS: dict[str, type] = {
    kind.__name__.lower(): kind for kind in (Node, Parallel, Choice, Loop, Nested, Map)
}


def to_json(program: Program) -> Json:
    return _encode(program)


def from_json(value: Json) -> Program:
    """Raises ValueError, naming the place and the cause, if `value` is not well-formed."""
    _check_depth(value)
    program: Program = _record(Program, value, "program")
    if not isinstance(program.main, Work):
        for node, concurrent in nodes_in(program.main):
            if concurrent and node.writes is Channel.LAST_VALUE:
                raise ValueError("program: a node in a parallel or a map cannot write 'last-value'")
    return program


def _encode(value: object) -> Json:
    if isinstance(value, tuple):
        return [_encode(part) for part in value]
    if isinstance(value, StrEnum):
        return value.value
    if not is_dataclass(value):
        return value
    record = {
        field.name: _encode(getattr(value, field.name))
        for field in fields(value)
        if getattr(value, field.name) != field.default
    }
    return record if isinstance(value, Program | Work) else {type(value).__name__.lower(): record}


def _check_depth(value: Json, depth: int = 0) -> None:
    if depth > DEPTH_MAX:
        raise ValueError(f"program: nested more than {DEPTH_MAX} levels deep")
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            _check_depth(part, depth + 1)


_Reader: TypeAlias = Callable[[Json, str], Any]
"""Takes a value and the place where it stands."""


def _unexpected(value: Json, place: str, expected: str) -> ValueError:
    return ValueError(f"{place}: expected {expected}, found {value!r:.60}")


def _record(kind: type, value: Json, place: str) -> Any:
    if not isinstance(value, dict):
        raise _unexpected(value, place, "an object")
    readers = _FIELDS[kind]
    for key in value:
        if key not in readers:
            raise _unexpected(key, place, f"a key among {', '.join(readers)}")
    for field in fields(kind):
        if field.default is MISSING and field.name not in value:
            raise ValueError(f"{place}: {field.name!r} is missing")
    return kind(**{key: readers[key](part, f"{place}.{key}") for key, part in value.items()})


def _block_among(*names: str) -> _Reader:
    def read(value: Json, place: str) -> Any:
        if not isinstance(value, dict) or len(value) != 1 or next(iter(value)) not in names:
            raise _unexpected(value, place, f"an object with one key among {', '.join(names)}")
        [(name, record)] = value.items()
        return _record(_BLOCKS[name], record, f"{place}.{name}")

    return read


def _list_of(item: _Reader, least: int) -> _Reader:
    def read(value: Json, place: str) -> tuple[Any, ...]:
        if not isinstance(value, list) or len(value) < least:
            raise _unexpected(value, place, f"a list of {least} or more")
        return tuple(item(part, f"{place}[{index}]") for index, part in enumerate(value))

    return read


def _count(least: int, most: int = COUNT_MAX) -> _Reader:
    def read(value: Json, place: str) -> int:
        if type(value) is not int or not least <= value <= most:
            raise _unexpected(value, place, f"a whole number from {least} to {most}")
        return value

    return read


def _member_of(options: type[StrEnum]) -> _Reader:
    def read(value: Json, place: str) -> StrEnum:
        if value not in list(options):
            raise _unexpected(value, place, f"one of {', '.join(options)}")
        return options(value)

    return read


def _flag(value: Json, place: str) -> bool:
    if not isinstance(value, bool):
        raise _unexpected(value, place, "true or false")
    return value


def _work(value: Json, place: str) -> Work:
    work: Work = _record(Work, value, place)
    return work


def _main(value: Json, place: str) -> Blocks | Work:
    return _work(value, place) if isinstance(value, dict) else _blocks(value, place)


_block = _block_among(*_BLOCKS)
_blocks: Callable[[Json, str], Blocks] = _list_of(_block, least=1)

_FIELDS: Mapping[type, Mapping[str, _Reader]] = {
    Program: {"main": _main, "turns": _count(1, most=2), "input": _member_of(Channel)},
    Work: {
        "tasks": _list_of(_list_of(_work, least=1), least=0),
        "questions": _count(0),
        "effect": _flag,
        "fails": _member_of(Moment),
    },
    Node: {"work": _work, "writes": _member_of(Channel), "pause": _member_of(Moment)},
    Parallel: {"branches": _list_of(_blocks, least=2)},
    Choice: {"even": _blocks, "odd": _list_of(_block, least=0)},
    Loop: {"body": _blocks, "laps": _count(1)},
    Nested: {"body": _blocks, "invoked": _flag},
    Map: {"worker": _block_among("node", "nested"), "sends": _count(1)},
}
