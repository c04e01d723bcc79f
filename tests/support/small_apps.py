"""Apps of a few lines, written by the test that fuzzes them."""

from textwrap import dedent, indent

APPROVAL = """\
import asyncio, ctypes, os, random, shutil, socket, sqlite3, subprocess, sys, tempfile, time
from pathlib import Path
from typing import Any, TypedDict

from langchain_core.tools import BaseTool, tool
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt


class State(TypedDict, total=False):
    topic: Any
    answer: Any
    result: Any


def act(*what, key=None):
    raise AssertionError("a replaced function ran")


{top}


def ask(state):
    return {{"answer": interrupt({question})}}


{kind} work(state, config):
{body}


graph = StateGraph(State).add_sequence([ask, work]).add_edge(START, "ask")
"""

AGENT = """\
import datetime, os, shutil, uuid
from pathlib import Path
from typing import Annotated, Literal

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_anthropic import ChatAnthropic
from langchain_core.tools import tool
from pydantic import BaseModel, Field

model = ChatAnthropic(model="any", api_key="none")

{top}
"""

ACT = {"effects": ["app.py:act"]}


def approval(body, top="", question='"Go?"'):
    """One question, and then `body` as the node `work`."""
    body, kind = indent(dedent(body).strip(), "    "), "async def" if "await " in body else "def"
    return APPROVAL.format(top=dedent(top), body=body, question=question, kind=kind)


class Project:
    def __init__(self, folder, check):
        self.folder = folder
        self.check = check

    def write(self, files):
        for name, text in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(dedent(text))

    def fuzz(self, body, top="", question='"Go?"', **options):
        self.write({"app.py": approval(body, top, question)})
        return self.check("app.py:graph", **{"answers": ["yes"]} | options)

    def fuzz_agent(self, top, **options):
        self.write({"app.py": AGENT.format(top=dedent(top))})
        asked = {"inputs": [{"messages": [{"role": "user", "content": "Hello."}]}], "answers": []}
        return self.check("app.py:agent", **asked | options)


def contents(folder):
    """All that a folder holds but for the app's source."""
    return {
        str(path.relative_to(folder)): path.read_bytes() if path.is_file() else path.is_symlink()
        for path in folder.rglob("*")
        if path.name != "app.py" and ".thawline" not in path.parts
    }


def subjects(report, anomaly="duplicate-effect"):
    titles = (one.story.partition("\n")[0] for one in report.findings if one.anomaly == anomaly)
    return {title.partition(": ")[2] for title in titles}
