import os
import pty
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout, suppress
from dataclasses import replace
from pathlib import Path

import pytest

from support.runs import corpus_case
from thawline.fuzz.cases.case import Line
from thawline.fuzz.events import Advanced, Finished, Found, Notice, SearchStarted
from thawline.fuzz.reports.terminal import Terminal

CASE = corpus_case("approval-double-deletion")
SEARCH = [
    SearchStarted(CASE.plan, seed=1, seconds=30, runs=None),
    Advanced(5, 4, 1.0, 0, None),
    Advanced(70, 60, 11.0, 0, None),
    Finished("pass", runs=70, distinct_schedules=60, seconds=11.0),
]
HIDE_CURSOR, SHOW_CURSOR = "\x1b[?25l", "\x1b[?25h"


@pytest.fixture(autouse=True)
def ordinary_terminal(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    for name in ("FORCE_COLOR", "NO_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE"):
        monkeypatch.delenv(name, raising=False)


def show(events):
    terminal = Terminal()
    for event in events:
        terminal(event)


def on_a_pty(events):
    screen, device = pty.openpty()

    def read_all():
        shown = b""
        with suppress(OSError):  # Linux ends a pty with EIO.
            while part := os.read(screen, 4096):
                shown += part
        os.close(screen)
        return shown.decode()

    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(read_all)
        with open(device, "w", encoding="utf-8") as stream, redirect_stdout(stream):
            show(events)
    return reading.result()


def test_a_terminal_gets_a_live_line_and_its_cursor_back():
    shown = on_a_pty(SEARCH)
    assert shown.index(HIDE_CURSOR) < shown.index("70 runs, 60 distinct") < shown.index(SHOW_CURSOR)
    assert shown.index(SHOW_CURSOR) < shown.index("PASS")


def test_a_pipe_gets_few_plain_lines(capsys):
    show(SEARCH)
    assert capsys.readouterr().out.split("\n")[1:] == [
        "11 s: 70 runs, 60 distinct schedules, 0 findings; searching",
        "",
        "PASS: 0 findings in 70 runs, 60 distinct schedules, 11.0 s",
        "",
    ]


def test_an_apps_text_cannot_steer_the_terminal():
    text = "\x1b[2J\x9b\x07\u202e[red]"
    case = replace(
        CASE,
        note=text,
        finding=replace(CASE.finding, subject=text, cause=text, expected=text, observed=text),
        story=(Line("A", text), Line("", text)),
        ledger=(text,),
        lineage=(text,),
    )
    shown = on_a_pty([Found(case, Path("case.json")), Notice(text)])
    assert shown.count(r"\x1b[2J\x9b\x07\u202e[red]") == 10
    assert not any(control in shown for control in ("\x1b[2J", "\x9b", "\x07", "\u202e"))
