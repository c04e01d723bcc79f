"""A message must arrive as it was sent. Named tuples compare like plain ones, so `repr` decides."""

from typing import get_args

import pytest

from thawline.fuzz.gate.wire import Sent
from thawline.fuzz.worker import protocol as p
from thawline.fuzz.worker.packing import pack_answer, pack_command, unpack_answer, unpack_command
from thawline.models.history import Checkpoint
from thawline.models.moves import Gate, Setup

SHOWN = p.Shown("id", {"ask": "\ud800"}, b"pickled")
WORLD = p.World(1.5, -5, False, frozenset({"pay"}), frozenset({"w0."}))
BEGIN = p.Begin(Setup("exit", True, {"nodes": []}, [], 3), "B", "thread", "seed", 0.37, True)
LEDGER = (("pay", {"cents": 2**70}),)
ORDER = p.Order("resume", [1], ((SHOWN, None),), False, {"checkpoint_id": "c"}, True, False, LEDGER)
REPORTS = (
    p.RunBegan(1, True),
    p.RootLoaded(1, None, -2),
    p.TaskEntered(1, "tools:1", "", "tools", 2, True),
    p.Raised(1, "tools:1", 0, SHOWN),
    p.Heard(1, "tools:1", 0, "Pay?", True),
    p.Performed(1, "tools:1", "pay", {}, "key"),
    p.Put(1, ("", "c", None, 2, frozenset({"messages"})), True),
    p.Acted(1, "tools:1", 0, "pay", "changes a file"),
    p.ToolsOffered((p.Bound("pay", {}, True, "Pays."),), False, False, "pay"),
    p.ToolLeft("pay", "returned"),
    p.Streamed(1, (SHOWN,)),
    p.Returned(1, "error", None, (SHOWN,), "KeyError", "x"),
)
PAST = (p.Earlier({}, 0, {}, ("tools",), (SHOWN,)),)
SNAPSHOT = p.Snapshot("c", {}, (SHOWN,), ("tools",), False, PAST, (Checkpoint("", "c", None, 0),))


@pytest.mark.parametrize(
    "command",
    [
        p.Drive(WORLD, 2),
        p.Drive(WORLD, 2, ORDER, BEGIN, "reply", "freeze", False, True),
        p.Drive(WORLD, 2, Sent(2, {}), BEGIN),
        p.Poll(WORLD, 3600, BEGIN),
    ],
)
def test_a_command_arrives_as_it_was_sent(command):
    assert repr(unpack_command(pack_command(command))) == repr(command)


@pytest.mark.parametrize(
    "answer",
    [
        p.Progress((), (), {}, None, 0.0, False, frozenset()),
        p.Progress(
            (*REPORTS, Sent(1, {})),
            (Gate("put (step 2)", "write", True),),
            {2: p.Standing(True, False, True, False)},
            SNAPSHOT,
            1.5,
            True,
            frozenset({"w1."}),
        ),
        p.Unusable("no such graph"),
    ],
)
def test_an_answer_arrives_as_it_was_sent(answer):
    assert set(map(type, REPORTS)) == set(get_args(p.Report))
    assert repr(unpack_answer(pack_answer(answer))) == repr(answer)
