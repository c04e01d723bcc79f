"""Reads and writes case files. A case is data: nothing in it is unpickled or evaluated."""

import dataclasses
import hashlib
import json
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, get_args

from pydantic import ConfigDict, TypeAdapter, ValidationError

from thawline.fuzz.cases.case import Case, GraphCase, SaverCase
from thawline.fuzz.cases.validation import check_case
from thawline.fuzz.config.limits import DEFAULT_CORPUS
from thawline.fuzz.config.target import SCRIPT_SUFFIXES
from thawline.fuzz.errors import UsageError
from thawline.fuzz.files import read_json, write_whole
from thawline.models.checks.facts import shown
from thawline.models.faults import DISTURBANCES
from thawline.models.moves import Disturb, Move
from thawline.models.values import Json

_ALWAYS_WRITTEN = ("format", "do", "contract", "faults", "durability", "input", "by_id")
_FIRST_FIELDS = (
    *("do", "format", "gate", "note", "target", "saver", "previous_saver", "contract", "faults"),
    *("durability", "use_async", "program", "conversation", "pause_before", "variation"),
    *("needs", "moves"),
)
_LINE_LENGTH_MAX = 120


def path_for(corpus: Path, case: Case, gated_saver: str | None = None) -> Path:
    """The same finding of the same target, or of the same gated saver, always gets one file."""
    assert case.finding is not None
    of: tuple[object, ...] = (gated_saver,)
    if isinstance(case, GraphCase) and not gated_saver:
        of = case.target, case.needs.pgbouncer
    identity = repr((*of, tuple(case.finding.signature)))
    file = Path((gated_saver or case.name).partition(":")[0])
    stem = file.stem if file.suffix in (".py", *SCRIPT_SUFFIXES) else file.name
    name = "gate-" * bool(gated_saver) + re.sub(r"\W+", "-", stem)
    digest = hashlib.sha256(identity.encode(errors="replace")).hexdigest()[:8]
    return corpus / f"{name}-{case.finding.anomaly}-{digest}.json"


def hide_from_git(corpus: Path) -> None:
    if corpus == DEFAULT_CORPUS and not (corpus / ".gitignore").exists():
        write_whole(corpus / ".gitignore", "*\n")


def write_case(path: Path, case: Case) -> None:
    hide_from_git(path.parent)
    write_whole(path, _lay_out(_as_json(case), "") + "\n")


def _as_json(value: Any) -> Json:
    if isinstance(value, tuple):
        return [_as_json(item) for item in value]
    if not dataclasses.is_dataclass(value):
        return value
    first = _FIRST_FIELDS if isinstance(value, GraphCase | SaverCase) else _FIRST_FIELDS[:1]
    places = {name: place - len(first) for place, name in enumerate(first)}
    return {
        field.name: _as_json(getattr(value, field.name))
        for field in sorted(dataclasses.fields(value), key=lambda field: places.get(field.name, 0))
        if field.name in _ALWAYS_WRITTEN or getattr(value, field.name) != _default(field)
    }


def _default(field: dataclasses.Field[Any]) -> object:
    return (
        field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
    )


def _lay_out(value: Json, indent: str) -> str:
    """What fits stays on one line, so that a move is a line."""
    flat = json.dumps(value, ensure_ascii=False)
    if len(flat) <= _LINE_LENGTH_MAX or not isinstance(value, dict | list):
        return flat
    inner = indent + "  "
    if isinstance(value, list):
        items = [_lay_out(item, inner) for item in value]
    else:
        items = [f"{_lay_out(key, '')}: {_lay_out(item, inner)}" for key, item in value.items()]
    body = ",\n".join(inner + item for item in items)
    return f"{flat[0]}\n{body}\n{indent}{flat[-1]}"


def find_cases(paths: Sequence[Path]) -> list[Path]:
    found: list[Path] = []
    for path in paths:
        inside = sorted(path.rglob("*.json")) if path.is_dir() else [path]
        if not inside:
            raise UsageError(f"{path} holds no case (no *.json file)")
        found += inside
    return found


@cache
def _reader(kind: Any) -> TypeAdapter[tuple[Case]]:
    # Wrapped in a tuple, since a config cannot be given for a bare dataclass.
    return TypeAdapter(tuple[kind], config=ConfigDict(extra="forbid", strict=True))


def read_case(path: Path) -> Case:
    document = read_json(path)
    written = document.get("format") if isinstance(document, dict) else None
    if written is None:
        raise UsageError(f'{path} is not a case: it has no "format" number')
    kind = SaverCase if "gate" in document else GraphCase
    latest = kind.format
    if type(written) is not int or written < 1:
        raise UsageError(f'{path} has the "format" {shown(written, 40)}: write it as {latest}')
    if written > latest:
        raise UsageError(
            f"{path} is of format {written}, and this thawline reads up to {latest}: upgrade it"
        )
    try:
        if kind is GraphCase:
            _check_kinds_of_moves(document.get("moves"))
        (case,) = _reader(kind).validate_json(json.dumps([document]))
        check_case(case)
    except ValidationError as invalid:
        raise UsageError(f"{path} is not a valid case: {_first_fault(invalid, document)}") from None
    except (ValueError, UsageError) as error:
        raise UsageError(f"{path} is not a valid case: {error}") from None
    return case


_MOVE_CLASSES = dict.fromkeys(DISTURBANCES, "Disturb") | {
    move.do: move.__name__ for move in get_args(Move) if move is not Disturb
}


def _check_kinds_of_moves(moves: Json) -> None:
    for number, move in enumerate(moves if isinstance(moves, list) else (), start=1):
        kind = move.get("do") if isinstance(move, dict) else None
        if not isinstance(kind, str) or kind not in _MOVE_CLASSES:
            raise ValueError(f'move {number} has no known "do" (it is {json.dumps(kind)})')


def _first_fault(invalid: ValidationError, document: Json) -> str:
    for error in invalid.errors():
        place = list(error["loc"][1:])
        if place[:1] == ["moves"] and len(place) > 2:
            if "gate" in document:
                return f"move {int(place[1]) + 1} is malformed"
            # Each kind of move has its say; only the one that "do" names is to the point.
            if place.pop(2) != _MOVE_CLASSES[document["moves"][place[1]]["do"]]:
                continue
        return f"{'.'.join(map(str, place))}: {error['msg']}"
    return invalid.errors()[0]["msg"]
