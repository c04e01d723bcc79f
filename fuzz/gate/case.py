"""A case of the gate: a saver, a scenario, and the verdict that it gave. It is only data."""

import json
import re
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Literal, TypeAlias, get_args

from pydantic import ConfigDict, TypeAdapter, ValidationError

from thawline.fuzz.cases.case import Line
from thawline.fuzz.errors import UsageError
from thawline.fuzz.files import read_json
from thawline.models.anomalies import Finding
from thawline.models.moves import Fault
from thawline.models.store import ops
from thawline.models.store.scenario import Ask, Kill, Scenario, Step

FORMAT = 1

Level: TypeAlias = Literal["store", "concurrency", "crashes", "graphs", "upgrade", "ownership"]
LEVELS: tuple[Level, ...] = get_args(Level)

_TOKEN = re.compile("|".join([*ops.CONSTANTS, ops.EMPTY, rf"({'|'.join(ops.KINDS)})#\d{{1,5}}"]))
_ID_MAX = 0xFFFF


@dataclass(frozen=True, kw_only=True)
class GateCase:
    format: int = FORMAT
    gate: Level
    note: str = ""
    saver: str
    previous_saver: str | None = None
    faults: tuple[Fault, ...] = ()
    use_async: bool = False
    moves: tuple[Step, ...]
    verdict: Literal["pass", "fail"]
    finding: Finding | None = None
    shrunk: bool = True
    seed: int | None = None
    versions: dict[str, str] = field(default_factory=dict)
    story: tuple[Line, ...] = ()

    @property
    def scenario(self) -> Scenario:
        return Scenario(self.moves, self.use_async)


def is_gate_case(path: Path) -> bool:
    document = read_json(path)
    return isinstance(document, dict) and "gate" in document


@cache
def _reader() -> TypeAdapter[tuple[GateCase]]:
    return TypeAdapter(tuple[GateCase], config=ConfigDict(extra="forbid", strict=True))


def read_gate_case(path: Path) -> GateCase:
    try:
        (case,) = _reader().validate_json(json.dumps([read_json(path)]))
        _check_sense(case)
    except ValidationError as invalid:
        place = invalid.errors()[0]["loc"][1:]
        what = (
            f"move {int(place[1]) + 1} is malformed"
            if place[:1] == ("moves",) and place[1:]
            else ""
        )
        what = what or f"{'.'.join(map(str, place))}: {invalid.errors()[0]['msg']}"
        raise UsageError(f"{path} is not a valid case: {what}") from None
    except ValueError as error:
        raise UsageError(f"{path} is not a valid case: {error}") from None
    return case


def _check_sense(case: GateCase) -> None:
    if case.format != FORMAT:
        raise ValueError(f"it is of format {case.format}, and this thawline reads {FORMAT}")
    if (case.verdict == "fail") != (case.finding is not None):
        raise ValueError('a case has a "finding" exactly when its verdict is "fail"')
    if (case.gate == "upgrade") != (case.previous_saver is not None):
        raise ValueError('a case has a "previous_saver" exactly when it is about an upgrade')
    workers = tuple("ABCP" if case.previous_saver else "ABC")
    for number, move in enumerate(case.moves, start=1):
        if isinstance(move, Ask | Kill) and move.worker not in workers:
            raise ValueError(f"the worker of move {number} is not one of {', '.join(workers)}")
        if isinstance(move, Ask) and not _is_sound(move.op):
            raise ValueError(f"move {number} names a value, task, run or id that does not exist")


def _is_sound(op: ops.Op) -> bool:
    pairs = getattr(op, "values", ()) + getattr(op, "writes", ())
    ids = [getattr(op, name, None) or 0 for name in ("id", "parent", "checkpoint", "before")]
    runs = [getattr(op, "run", "run-0"), dict(getattr(op, "filter", ())).get("run_id", "run-0")]
    return (
        all(_TOKEN.fullmatch(token) for _, token in pairs)
        and ops.EMPTY not in dict(getattr(op, "writes", ())).values()
        and all(0 <= number <= _ID_MAX for number in ids)
        and all(re.fullmatch(r"run-\d{1,5}", str(run)) for run in runs)
        and 0 <= getattr(op, "task", 0) < len(ops.TASKS)
    )
