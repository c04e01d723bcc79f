"""Turns messages into bytes and back.

Pickle takes several times as long over an instance of a class as over a plain tuple, so the parts
that every move has travel as tuples. Anything else is pickled as it is. The fields that need
converting come first in their classes, and the rest are passed on by position.
"""

import pickle
from dataclasses import fields
from functools import partial
from operator import attrgetter
from typing import Any, get_args

from thawline.fuzz.worker.protocol import (
    Answer,
    Begin,
    Command,
    Drive,
    Order,
    Progress,
    Report,
    Shown,
    Snapshot,
    Standing,
    World,
)
from thawline.models.moves import Gate, Setup

_PARTS: tuple[Any, ...] = (*get_args(Report), Snapshot)
_CODES = {kind: code for code, kind in enumerate(_PARTS)}

_setup_fields = attrgetter(*(field.name for field in fields(Setup)))
_new = tuple.__new__
_new_gate = partial(_new, Gate)


def pack_command(command: Command) -> bytes:
    if not isinstance(command, Drive):
        return pickle.dumps(command)
    order: Any = command.order
    if isinstance(order, Order):
        answers = [(tuple(shown), value) for shown, value in order.answers]
        order = order.kind, order.input, answers, *order[3:]
    begin: Any = command.begin
    if begin:
        setup = _setup_fields(begin.setup)
        begin = setup, *begin[1:]
    return pickle.dumps((tuple(command.world), command.call, order, begin, *command[4:]))


def unpack_command(message: bytes) -> Command:
    packed = pickle.loads(message)
    if type(packed) is not tuple:
        return packed  # type: ignore[no-any-return]
    world, call, order, begin, *rest = packed
    if type(order) is tuple:
        answers = tuple([(_new(Shown, shown), value) for shown, value in order[2]])
        order = _new(Order, (*order[:2], answers, *order[3:]))
    if begin:
        begin = _new(Begin, (Setup(*begin[0]), *begin[1:]))
    return _new(Drive, (_new(World, world), call, order, begin, *rest))


def pack_answer(answer: Answer) -> bytes:
    if not isinstance(answer, Progress):
        return pickle.dumps(answer)
    reports = list(map(_pack_part, answer.reports))
    passed = list(map(tuple, answer.passed))
    calls = [(number, tuple(standing)) for number, standing in answer.calls.items()]
    return pickle.dumps((reports, passed, calls, _pack_part(answer.snapshot), *answer[4:]))


def unpack_answer(message: bytes) -> Answer:
    packed = pickle.loads(message)
    if type(packed) is not tuple:
        return packed  # type: ignore[no-any-return]
    reports, passed, calls, snapshot, *rest = packed
    parts = (
        tuple(map(_unpack_part, reports)),
        tuple(map(_new_gate, passed)),
        {number: _new(Standing, standing) for number, standing in calls},
        _unpack_part(snapshot),
    )
    return _new(Progress, (*parts, *rest))


def _pack_part(part: Any) -> Any:
    code = _CODES.get(type(part))
    return part if code is None else (code, tuple(part))


def _unpack_part(part: Any) -> Any:
    return _new(_PARTS[part[0]], part[1]) if type(part) is tuple else part
