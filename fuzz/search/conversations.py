"""Plans what the stand-in model says, so that it calls every tool that is bound to it.

A conversation is a few tool calls. One of all the tools would pass an app's recursion limit, and a
handoff or a tool that ends the turn would hide those after it.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

from thawline.fuzz.search.arguments import arguments_for
from thawline.fuzz.worker.protocol import Bound, ToolLeft, ToolsOffered
from thawline.models.values import Json

_NEW_TOOLS_MAX = 3


@dataclass
class _Tool:
    bound: Bound
    way_there: tuple[str, ...]
    """The calls that were made before it was first offered, such as a handoff."""
    is_last_resort: bool = False
    """A model that must call some tool ends with this one, as for a structured reply."""
    is_tried: bool = False

    @cached_property
    def call(self) -> Json:
        return {"name": self.bound.name, "args": arguments_for(self.bound.schema)}


class Conversations:
    def __init__(self, skipped: Collection[str]) -> None:
        self.tools: dict[str, _Tool] = {}
        """Those that the stand-in model may call."""
        self.scripted: set[str] = set()
        """Those that are bound to a model whose replies the user has given."""
        self.returned: set[str] = set()
        self.asking: set[str] = set()
        self.errors: dict[str, str] = {}
        self._skipped = skipped
        self._new: list[_Tool] = []
        self._chosen: set[str] = set()
        self._last_used: str | None = None

    def hear(self, reports: Sequence[ToolsOffered | ToolLeft]) -> None:
        """Those of one undisturbed run."""
        made: dict[str, None] = {}
        for report in reports:
            if isinstance(report, ToolLeft):
                self._left(report)
            elif report.is_scripted:
                self.scripted.update(bound.name for bound in report.tools if bound.has_body)
            elif report.tools:
                for bound in report.tools:
                    last = self.tools.setdefault(bound.name, _Tool(bound, tuple(made)))
                last.is_last_resort |= report.is_forced
                if report.chosen:
                    made[report.chosen], self._last_used = None, report.chosen
        self._chosen.update(made)

    def _left(self, left: ToolLeft) -> None:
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
        if not waiting:
            return None
        waiting = [tool for tool in waiting if not tool.is_last_resort] or waiting
        way = waiting[0].way_there
        self._new = [tool for tool in waiting if tool.way_there == way][:_NEW_TOOLS_MAX]
        self._chosen, self._last_used = set(), None
        tools = [self.tools[name] for name in way] + self._new
        first = [tool for tool in tools if not tool.is_last_resort]
        return [tool.call for tool in first + [t for t in self.tools.values() if t.is_last_resort]]

    def succeeded(self) -> None:
        """A tool that the last conversation did not get to goes first in another."""
        for tool in self._new:
            tool.is_tried = tool.bound.name in self._chosen or tool is self._new[0]

    def failed(self, message: str) -> None:
        """The app raised in the last conversation. Its other tools get a new one."""
        used = [tool for tool in self._new if tool.bound.name == self._last_used]
        for tool in (used or self._new)[:1]:
            tool.is_tried = True
            self.returned.discard(tool.bound.name)
            self.errors.setdefault(tool.bound.name, message)
