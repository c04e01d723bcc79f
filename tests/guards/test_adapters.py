"""Each `--guard` name, driven as a worker drives it."""

import pkgutil
import subprocess
import sys

import pytest
from langgraph.types import interrupt

from thawline.fuzz.config.guards import GUARDS
from thawline.fuzz.worker.guard_adapters.base import Request
from thawline.guards import Fence, NotAccepted


@pytest.mark.parametrize("name", GUARDS)
def test_an_approval_runs_its_effect_once_and_a_late_answer_adds_none(stage, chain, name):
    keys, worker = [], stage.worker(Fence, lambda _: None)
    guarding = pkgutil.resolve_name(GUARDS[name])(stage.dsn, {"autocommit": True})
    guarding.setup()
    builder = chain(
        ask=lambda _: interrupt("go?"), act=lambda _: guarding.effect("act", {}, keys.append)
    )
    graph = builder.compile(worker.call(guarding, "open", worker.saver.inner))

    def call(kind, **parts):
        return worker.call(guarding, "call", graph, Request(kind, worker.config, {}, **parts))

    try:
        (question,) = call("invoke", input={"log": []})["__interrupt__"]
        assert call("resume", answers=((question, "yes"),)) == {"log": ["yes", None]}
        if name not in ("none", "claim"):
            with pytest.raises(NotAccepted):
                call("resume", answers=((question, "no"),))
    finally:
        worker.call(guarding, "close")

    assert [key is not None for key in keys] == [name == "once"]


def test_the_names_can_be_read_without_langgraph():
    script = "import sys, thawline.fuzz.config.guards; print('langgraph' in sys.modules)"

    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
