"""Reads and writes case files. A case is data: nothing in it is unpickled or evaluated."""

import dataclasses
import hashlib
import json
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from pydantic import ConfigDict, TypeAdapter, ValidationError

from thawline.fuzz.cases.case import FORMAT, Case
from thawline.fuzz.errors import UsageError
from thawline.fuzz.files import read_json, write_whole
from thawline.fuzz.targets.target import GENERATED, check_names
from thawline.models.checks.facts import shown
from thawline.models.graph.program_json import from_json
from thawline.models.moves import DISTURBANCE_NEEDS, Resume, Start
from thawline.models.values import Json

DEFAULT_CORPUS = Path(".thawline")

_ALWAYS_WRITTEN = ("format", "do", "contract", "faults", "durability", "input", "by_id")
_LINE_LENGTH_MAX = 120
_WORKER_NAME = re.compile(r"[A-Z]")


def path_for(corpus: Path, case: Case) -> Path:
    """The same finding of the same target always gets the same file."""
    assert case.finding is not None
    identity = repr((case.target, case.needs.pgbouncer, tuple(case.finding.signature)))
    app = re.sub(r"\W+", "-", Path(case.target.app.partition(":")[0]).name.removesuffix(".py"))
    digest = hashlib.sha256(identity.encode(errors="replace")).hexdigest()[:8]
    return corpus / f"{app}-{case.finding.anomaly}-{digest}.json"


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
    return {
        field.name: _as_json(getattr(value, field.name))
        for field in sorted(dataclasses.fields(value), key=lambda field: field.name != "do")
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
def _reader() -> TypeAdapter[tuple[Case]]:
    # Wrapped in a tuple, since a config cannot be given for a bare dataclass.
    return TypeAdapter(tuple[Case], config=ConfigDict(extra="forbid", strict=True))


def read_case(path: Path) -> Case:
    document = read_json(path)
    written = document.get("format") if isinstance(document, dict) else None
    if written is None:
        raise UsageError(f'{path} is not a case: it has no "format" number')
    if type(written) is not int or written < 1:
        raise UsageError(f'{path} has the "format" {shown(written, 40)}: write it as {FORMAT}')
    if written > FORMAT:
        raise UsageError(
            f"{path} is of format {written}, and this thawline reads up to {FORMAT}: upgrade it"
        )
    try:
        _check_kinds_of_moves(document.get("moves"))
        (case,) = _reader().validate_json(json.dumps([document]))
        _check_sense(case)
    except ValidationError as invalid:
        raise UsageError(f"{path} is not a valid case: {_first_fault(invalid, document)}") from None
    except (ValueError, InvalidSpecifier, UsageError) as error:
        raise UsageError(f"{path} is not a valid case: {error}") from None
    return case


_MOVE_CLASSES = dict.fromkeys(DISTURBANCE_NEEDS, "Disturb") | {
    name: name.capitalize()
    for name in (
        *("invoke", "resume", "continue", "resend", "rewind", "update", "delete"),
        *("thaw", "expire", "skew", "heal"),
    )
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
            # Each kind of move has its say; only the one that "do" names is to the point.
            tried = place.pop(2)
            if tried != _MOVE_CLASSES[document["moves"][place[1]]["do"]]:
                continue
        return f"{'.'.join(map(str, place))}: {error['msg']}"
    return invalid.errors()[0]["msg"]


def check_conversation(conversation: Json) -> None:
    def is_call(call: Json) -> bool:
        has_keys = isinstance(call, dict) and call.keys() == {"name", "args"}
        return has_keys and isinstance(call["name"], str) and isinstance(call["args"], dict)

    is_sound = isinstance(conversation, list) and all(map(is_call, conversation))
    if not (conversation is None or is_sound):
        raise UsageError('"conversation" is a list of tool calls, each a "name" and its "args"')


def _check_sense(case: Case) -> None:
    check_names(case.target)
    if case.target.writable:
        raise ValueError("a case cannot open up the real disk; pass --writable to the replay")
    if (case.verdict == "fail") != (case.finding is not None):
        raise ValueError('a case has a "finding" exactly when its verdict is "fail"')
    if case.target.app == GENERATED:
        from_json(case.program)
    elif case.program is not None:
        raise ValueError(f'only the app `{GENERATED}` has a "program"')
    check_conversation(case.conversation)
    for specifier in case.needs.versions.values():
        SpecifierSet(specifier)
    for number, move in enumerate(case.moves, start=1):
        if not _WORKER_NAME.fullmatch(getattr(move, "worker", "A")):
            raise ValueError(f"the worker of move {number} is not a capital letter")
        if abs(getattr(move, "seconds", 0)) > 10**8:
            raise ValueError(f"move {number} sets a clock off by years")
        if isinstance(move, Resume) and not (
            len(move.replies) == 1 or (move.replies and move.by_id)
        ):
            raise ValueError(f"move {number} needs one reply, or several and by_id")
    numbers = [move.call for move in case.moves if isinstance(move, Start)]
    if len(set(numbers)) < len(numbers):
        raise ValueError("two moves start calls with the same number")
