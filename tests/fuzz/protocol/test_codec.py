"""A message must arrive as it was sent, in a form that needs no Python to read."""

import io
import json
from typing import get_args

import pytest

from thawline.fuzz.config.target import Target
from thawline.fuzz.errors import InternalError
from thawline.fuzz.protocol import control as c
from thawline.fuzz.protocol import graph as g
from thawline.fuzz.protocol.saver import Replied, SaverOrder, Sent
from thawline.models.gates import Gate
from thawline.models.history import (
    Checkpoint,
    Held,
    Outlasted,
    Passed,
    ReadBack,
    StoreUsed,
    Strayed,
    WentOn,
)
from thawline.models.moves import Setup
from thawline.models.store import ops
from thawline.models.store.history import Outcome
from thawline.models.tools import Bound, ToolLeft, ToolsOffered

SHOWN = g.Shown("id", {"ask": "\ud800"}, "opaque")
AROUND = c.Surroundings(1.5, -5, False, frozenset({"pay"}), frozenset({"w0."}))
BEGIN = c.Begin(
    Setup("exit", True, {"nodes": []}, [], 3), "B", "thread", "seed", "other", True, 0.37
)
ORDER = g.Order("resume", [2**70], ((SHOWN, None),), False, {"checkpoint_id": "c"}, True)
CHECKPOINT = Checkpoint("", "c", None, 2)
PUT = Gate("saver", "put", "checkpoints", True, step=2)
REPORTS = (
    g.RunBegan(1, True),
    g.RootLoaded(1, None, -2),
    g.TaskEntered(1, "tools:1", "", "tools", 2, True),
    g.TaskLeft(1, "tools:1", "KeyError", ("agent",)),
    g.ToParent(1, "tools:1", (("goto agent", 2**63),), "pay"),
    g.WritesPut(1, "tools:1", "c", ("messages",), ("agent",)),
    ReadBack("", "c", (Held("messages", "1", 7),)),
    StoreUsed(1, "tools", ("notes", "a"), "notes/a", True, {"text": "x"}),
    Outlasted(1, PUT, "it blocks the event loop"),
    g.Raised(1, "tools:1", 0, SHOWN),
    g.Heard(1, "tools:1", 0, "Pay?", True),
    g.Performed(1, "tools:1", "pay", {}, "key"),
    g.PutSeen(1, CHECKPOINT, True),
    g.Acted(1, "tools:1", 0, "pay", "changes a file"),
    ToolsOffered((Bound("pay", {}, True, "Pays."),), False, False, "pay"),
    ToolLeft("pay", "returned"),
    g.Streamed(1, (SHOWN,)),
    g.Returned(1, "error", None, (SHOWN,), "KeyError", "x\udc80"),
    g.NeedsReply("advice"),
    g.RealTimeLimit("address"),
    Passed(1, PUT),
    WentOn(1),
    Strayed(1),
    Sent(1, {"f": "list#1"}),
    Replied(1, Outcome("ok")),
)
PAST = (g.Earlier({}, 0, {}, ("tools",), (SHOWN,)),)
SNAPSHOT = g.Snapshot("c", {}, (SHOWN,), ("tools",), False, PAST, (CHECKPOINT,))


def through(codec, message):
    return codec.read(io.BytesIO(codec.encode(message)))


@pytest.mark.parametrize(
    "command",
    [
        c.Drive(AROUND, 2, ORDER, BEGIN, "reply", "freeze", True),
        c.Drive(AROUND, 2, SaverOrder(ops.Put(10, values=(("a", "list#1"),))), until=3),
        c.Poll(AROUND, 3600, BEGIN),
        c.Load(Target("app.py:graph", inputs=({"a": 1},)), c.Access("dsn", "dsn"), "tag", True),
    ],
)
def test_a_command_arrives_as_it_was_sent(command):
    assert through(c.COMMANDS, command) == command


def test_an_answer_arrives_as_it_was_sent():
    assert set(map(type, REPORTS)) == set(get_args(c.Report))
    gates = PUT, Gate("sql", "INSERT", "checkpoints", True, within=PUT)
    standing = {2: c.Standing(True, False, True, False)}
    answer = c.Progress(REPORTS, gates, standing, SNAPSHOT, 1.5, PUT, frozenset({"w1."}))
    assert through(c.ANSWERS, answer) == answer


def test_a_message_is_a_length_and_json_with_named_fields():
    sent = c.ANSWERS.encode(c.Unusable("no such graph"))
    assert int.from_bytes(sent[:4]) == len(sent) - 4
    assert json.loads(sent[4:]) == {"version": 1, "type": "Unusable", "message": "no such graph"}


def test_another_version_is_refused():
    with pytest.raises(InternalError, match="version 2"):
        c.ANSWERS.decode(b'{"version": 2, "type": "Unusable", "message": ""}')


def test_a_message_that_breaks_off_is_none():
    assert c.ANSWERS.read(io.BytesIO(c.ANSWERS.encode(c.Unusable("why"))[:-1])) is None
