"""Plans what the stand-in model says, so that it calls every tool that is bound to it.

A conversation is a few tool calls. One of all the tools would pass an app's recursion limit, and a
handoff or a tool that ends the turn would hide those after it.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from thawline.fuzz.search.oracle.arguments import PLAIN_TEXT, arguments_for
from thawline.models.tools import Bound, ToolLeft, ToolsOffered
from thawline.models.values import Json

_NEW_TOOLS_MAX = 3
_PROBES_MAX = 20
_LISTED_NAME = re.compile(r"^\s*[-*] [`'\"]?([\w.-]+)[`'\"]?:", re.MULTILINE)


@dataclass(eq=False)
class _Tool:
    """One bound tool, and the attempts to call it."""

    bound: Bound
    way_there: tuple["_Tool", ...]
    """The calls that were made before it was first offered, such as a handoff."""
    is_last_resort: bool = False
    """A model that must call some tool ends with this one, as for a structured reply."""
    is_tried: bool = False
    text: str = PLAIN_TEXT
    """For its arguments that take any string."""

    @cached_property
    def call(self) -> Json:
        given = arguments_for(self.bound.schema)
        arguments = {name: self.text if one == PLAIN_TEXT else one for name, one in given.items()}
        return {"name": self.bound.name, "args": arguments}

    def variants(self) -> list["_Tool"]:
        """One for each name that its description lists, as that of a subagent would be."""
        parameters = self.bound.schema.get("properties", {})
        names = dict.fromkeys(_LISTED_NAME.findall(self.bound.description))
        variants = (replace(self, text=name) for name in names if name not in parameters)
        return [one for one in variants if one.call != self.call]


class Conversations:
    """Proposes conversations until each tool has run, or is known not to."""

    def __init__(self, skipped: Collection[str]) -> None:
        self.tools: dict[str, _Tool] = {}
        """Those that the stand-in model may call."""
        self.scripted: set[str] = set()
        """Those that are bound to a model whose replies the user has given."""
        self.returned: set[str] = set()
        self.asking: set[str] = set()
        self.errors: dict[str, str] = {}
        self.is_probe = False
        """The last conversation only looks for further tools, which then get their own."""
        self._error_results: dict[str, str] = {}
        self._planned: dict[str, _Tool] = {}
        self._probes: list[_Tool] = []
        self._probes_made = 0
        self._skipped = skipped
        self._new: list[_Tool] = []
        self._chosen: set[str] = set()
        self._last_used: str | None = None

    def hear(self, reports: Sequence[ToolsOffered | ToolLeft]) -> None:
        """Those of one undisturbed run."""
        made: dict[str, _Tool] = {}
        for report in reports:
            if isinstance(report, ToolLeft):
                self._left(report)
            elif report.is_scripted:
                self.scripted.update(bound.name for bound in report.tools if bound.has_body)
            elif report.tools:
                for bound in report.tools:
                    self._add(_Tool(bound, tuple(made.values())))
                self.tools[report.tools[-1].name].is_last_resort |= report.is_forced
                if name := report.chosen:
                    made[name], self._last_used = self._planned.get(name, self.tools[name]), name
        self._chosen.update(made)

    def only_error_results(self) -> dict[str, str]:
        """The tools that ran to their end, but never with a good result."""
        return {name: error for name, error in self._error_results.items() if error}

    def _add(self, tool: _Tool) -> None:
        if tool.bound.name not in self.tools:
            self.tools[tool.bound.name] = tool
            if tool.bound.has_body and tool.bound.name not in self._skipped:
                self._probes += tool.variants()

    def _left(self, left: ToolLeft) -> None:
        if left.how == "returned" and self._error_results.get(left.name) != "":
            self._error_results[left.name] = left.error
        if left.how == "raised":
            self.errors.setdefault(left.name, f"it raised {left.error}")
        else:
            (self.returned if left.how == "returned" else self.asking).add(left.name)

    def next(self) -> Json | None:
        """One with tools that have not been tried, if any are left."""
        waiting = [
            tool
            for name, tool in self.tools.items()
            if not (tool.is_tried or name in self._skipped)
        ]
        self.is_probe = not waiting
        if self.is_probe:
            waiting = self._probes[self._probes_made : _PROBES_MAX][:1]
            self._probes_made += 1
        if not waiting:
            return None
        waiting = [tool for tool in waiting if not tool.is_last_resort] or waiting
        way = waiting[0].way_there
        self._new = [tool for tool in waiting if tool.way_there == way][:_NEW_TOOLS_MAX]
        self._chosen, self._last_used = set(), None
        tools = [*way, *self._new]
        self._planned = {tool.bound.name: tool for tool in tools}
        first = [tool for tool in tools if not tool.is_last_resort]
        return [tool.call for tool in first + [t for t in self.tools.values() if t.is_last_resort]]

    def succeeded(self) -> None:
        """A tool that the last conversation did not get to goes first in another."""
        for tool in self._new:
            tool.is_tried = tool.bound.name in self._chosen or tool is self._new[0]

    def failed(self, message: str) -> None:
        """The app raised in the last conversation. Its other tools get a new one."""
        if self.is_probe:
            return
        used = [tool for tool in self._new if tool.bound.name == self._last_used]
        for tool in (used or self._new)[:1]:
            tool.is_tried = True
            self.returned.discard(tool.bound.name)
            self.errors.setdefault(tool.bound.name, message)
