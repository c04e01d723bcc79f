"""Explores what the stand-in model may say: each tool, and each branch of a structured reply.

A conversation is a few tool calls and replies. One of all the tools would pass an app's recursion
limit, and a handoff or a tool that ends the turn would hide those after it.
"""

import re
from collections import Counter, deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from thawline.models.tools import LOOPS, Bound, ToolLeft, ToolsOffered, ending_tool
from thawline.models.values import Json
from thawline.strategies.examples import PLAIN_TEXT, arguments_for, variations

_CONVERSATIONS_MAX = 200
_NEW_TOOLS_MAX = 3
_VARIANTS_OF_A_TOOL_MAX = 20
_LISTED_NAME = re.compile(r"^\s*[-*] [`'\"]?([\w.-]+)[`'\"]?:", re.MULTILINE)


@dataclass(eq=False)
class _Utterance:
    """A call of one tool, or one structured reply."""

    bound: Bound
    args: Json
    way_there: tuple["_Utterance", ...]
    """What was said before it was first possible, such as a handoff."""
    is_reply: bool = False
    step: int = 0
    """At which it was first possible."""
    extras: dict[str, Json] = field(default_factory=dict)
    ends_turn: bool = False
    """A model that must call some tool ends with this one."""
    is_tried: bool = False

    @property
    def name(self) -> str:
        return self.bound.name

    @property
    def call(self) -> Json:
        return {"name": self.name, "args": self.args, **self.extras}

    def with_other_text(self) -> "_Utterance":
        return replace(
            self, args={k: "other" if v == PLAIN_TEXT else v for k, v in self.args.items()}
        )

    def variants(self) -> list["_Utterance"]:
        """With each enum and boolean changed, and with each name that its description lists."""
        parameters = self.bound.schema.get("properties", {})
        listed = [
            name
            for name in dict.fromkeys(_LISTED_NAME.findall(self.bound.description))
            if name not in parameters
        ]
        named = [
            {k: name if v == PLAIN_TEXT else v for k, v in self.args.items()} for name in listed
        ]
        others = [args for args in (*named, *variations(self.bound.schema)) if args != self.args]
        limit = None if self.is_reply else _VARIANTS_OF_A_TOOL_MAX
        return [replace(self, args=args) for args in others[:limit]]


class Conversations:
    """Proposes conversations until all has been said, or is known not to work."""

    def __init__(self, skipped: Collection[str]) -> None:
        self.tools: dict[str, Bound] = {}
        """Those that the stand-in model may call."""
        self.scripted: set[str] = set()
        """Those that are bound to a model whose replies the user has given."""
        self.addressed: set[str] = set()
        """The nodes and schemas that got such replies."""
        self.returned: set[str] = set()
        self.asking: set[str] = set()
        self.writers: set[str] = set()
        """Those that read from the Store or a table, and write to it."""
        self.errors: dict[str, str] = {}
        self.is_parallel = False
        """The last conversation has two tool calls in one message."""
        self._skipped = skipped
        self._error_results: dict[str, str] = {}
        self._known: dict[object, _Utterance] = {}
        """A reply by its name, and a tool by its name and the tools beside it."""
        self._variants: deque[_Utterance] = deque()
        self._looping: list[_Utterance] = []
        self._ways_out: dict[str, _Utterance] = {}
        """For each schema, a reply that has worked."""
        self._count = 1
        self._is_variant = False
        self._pairs: list[list[_Utterance]] | None = None
        self._new: list[_Utterance] = []
        self._planned: dict[str, _Utterance] = {}
        self._found: list[object] = []
        self._said: Counter[_Utterance] = Counter()
        self._last_used: str | None = None

    @property
    def has_choices(self) -> bool:
        return bool(self._known)

    def hear(self, reports: Sequence[ToolsOffered | ToolLeft]) -> None:
        """Those of one undisturbed run."""
        way: dict[str, _Utterance] = {}
        for report in reports:
            if isinstance(report, ToolLeft):
                self._left(report)
            elif report.is_scripted:
                self.addressed.add(report.addressed)
                self.scripted.update(bound.name for bound in report.tools if bound.has_body)
            else:
                self._offered(report, way)

    def _offered(self, report: ToolsOffered, way: dict[str, _Utterance]) -> None:
        beside = frozenset(bound.name for bound in report.tools)
        ending = ending_tool(report.tools) if report.is_forced and report.tools else None
        for bound in report.tools:
            self.tools.setdefault(bound.name, bound)
            self._add((bound.name, beside), bound, way, ends_turn=bound is ending)
        if reply := report.reply:
            self._add(reply.name, reply, way, is_reply=True, step=report.step)
            self._said[self._planned.get(reply.name, self._known[reply.name])] += 1
            way.update(
                {reply.name: self._planned[reply.name]} if reply.name in self._planned else {}
            )
        elif name := report.chosen:
            way[name], self._last_used = self._planned.get(name, self._known[name, beside]), name
            self._said[way[name]] += 1

    def _add(self, key: object, bound: Bound, way: dict[str, _Utterance], **more: Any) -> None:
        if key not in self._known:
            self._known[key] = _Utterance(
                bound, arguments_for(bound.schema), tuple(way.values()), **more
            )
            self._found.append(key)

    def only_error_results(self) -> dict[str, str]:
        """The tools that ran to their end, but never with a good result."""
        return {
            name: error
            for name, error in self._error_results.items()
            if error and name in self.tools
        }

    def _left(self, left: ToolLeft) -> None:
        if left.how == "returned" and self._error_results.get(left.name) != "":
            self._error_results[left.name] = left.error
        if left.how == "raised":
            self.errors.setdefault(left.name, f"it raised {left.error}")
        else:
            (self.returned if left.how == "returned" else self.asking).add(left.name)

    def next(self) -> Json | None:
        """One that has not been tried, if any is left."""
        for found in (self._known[key] for key in self._found):
            self._variants += found.variants() * (found.name not in self._skipped)
        self._found, self._said, self._last_used = [], Counter(), None
        self._count += 1
        self._is_variant = not (new := self._untried_tools())
        self._new = new or self._variant() or self._in_parallel()
        self.is_parallel = any("parallel" in one.extras for one in self._new)
        if not self._new or self._count > _CONVERSATIONS_MAX:
            return None
        said = [*self._new[0].way_there, *self._new]
        self._planned = {one.name: one for one in said}
        looping = {
            one.name
            for one in (*self._looping, *said)
            if one in self._looping or "until" in one.extras
        }
        said += [one for name, one in self._ways_out.items() if name in looping]
        return [one.call for one in sorted(said, key=lambda one: one.ends_turn)]

    def _tools(self) -> list[_Utterance]:
        return [
            one for one in self._known.values() if not (one.is_reply or one.name in self._skipped)
        ]

    def _untried_tools(self) -> list[_Utterance]:
        """A tool that one model's call did not set off may yet run for another."""
        tried = {one.name for one in self._tools() if one.is_tried}
        done = tried & (self.returned | self.errors.keys())
        waiting = [one for one in self._tools() if not (one.is_tried or one.name in done)]
        waiting = [one for one in waiting if not one.ends_turn] or waiting
        return [one for one in waiting if one.way_there == waiting[0].way_there][:_NEW_TOOLS_MAX]

    def _variant(self) -> list[_Utterance]:
        if self._variants:
            return [self._variants.popleft()]
        for one in self._looping:  # Say it once, and then what has been seen to end the loop.
            if not one.is_tried and one.name in self._ways_out:
                one.is_tried = True
                return [replace(one, extras={"until": one.step})]
        return []

    def _in_parallel(self) -> list[_Utterance]:
        """The first two tools, and each that writes to the Store or a table twice."""
        if self._pairs is None:
            tools = [
                one for one in self._tools() if one.name in self.returned and not one.ends_turn
            ]
            pair = [one for one in tools if one.way_there == tools[0].way_there][:2]
            twice = [[one, one.with_other_text()] for one in tools if one.name in self.writers]
            self._pairs = [pair] * (len(pair) == 2) + twice
        if not self._pairs:
            return []
        first, second = self._pairs.pop(0)
        return [first, replace(second, extras={"parallel": True})]

    def succeeded(self) -> None:
        """A tool that the last conversation did not get to goes first in another."""
        for one in self._new:
            one.is_tried = one in self._said or one is self._new[0]
        for one in self._said:
            if one.is_reply and not one.extras:
                self._ways_out.setdefault(one.name, one)

    def failed(self, message: str) -> None:
        """The app raised in the last conversation. Its other tools get a new one."""
        # LangGraph's own limit may come first: it is 25 steps in 1.0.
        if (LOOPS in message or "Recursion limit of" in message) and (
            looping := [one for one, count in self._said.items() if one.is_reply and count > 3]
        ):
            self._looping += [one for one in looping if one not in self._looping]
            # What lies inside the loop is found again, on a way that ends.
            for key in [key for key in self._found if self._known[key] not in looping]:
                self._found.remove(key)
                del self._known[key]
        if self._is_variant:
            return
        used = [one for one in self._new if one.name == self._last_used]
        for one in (used or self._new)[:1]:
            one.is_tried = True
            self.returned.discard(one.name)
            self.errors.setdefault(one.name, message)
