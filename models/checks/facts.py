"""A history, indexed for the checkers."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from thawline.models.faults import DISTURBANCES
from thawline.models.history import (
    CallEnded,
    CallStarted,
    Checkpoint,
    Disturbed,
    History,
    Loaded,
    Read,
    Saved,
    Saving,
)
from thawline.models.reference import Task
from thawline.models.values import Json, canonical

Kind = TypeVar("Kind")

_ORDINALS = re.compile(r"#\d+|\[\d+\]")


@dataclass(frozen=True)
class Call:
    """One call, with the places of its start and its end in the history."""

    started: CallStarted
    ended: CallEnded | None
    start: int
    """An index into the events, as is `end`."""
    end: int

    @property
    def number(self) -> int:
        return self.started.call

    @property
    def ok(self) -> bool:
        return self.ended is not None and self.ended.status == "ok"

    @property
    def accepted(self) -> bool:
        """It may have taken effect."""
        return self.ended is None or self.ended.status != "refused"

    @property
    def is_edit(self) -> bool:
        return self.started.kind in ("update", "delete") or self.started.pinned is not None

    def overlaps(self, other: "Call") -> bool:
        """On the same thread."""
        is_rival = other is not self and other.started.thread == self.started.thread
        return is_rival and self.start < other.end and other.start < self.end

    def __str__(self) -> str:
        return f"call {self.number} on worker {self.started.worker}"


class Facts:
    """Answers the questions that several checks ask of a history."""

    def __init__(self, history: History) -> None:
        self.history = history
        self._by_kind: defaultdict[type, list[tuple[int, Any]]] = defaultdict(list)
        for index, event in enumerate(history.events):
            self._by_kind[type(event)].append((index, event))
        ends = {event.call: (index, event) for index, event in self.each(CallEnded)}
        # A cancelled call's threads may outlive its reply.
        last = {getattr(event, "call", None): at for at, event in enumerate(history.events)}
        self.calls: dict[int, Call] = {}
        for start, started in self.each(CallStarted):
            ended = ends[started.call][1] if started.call in ends else None
            end = last[started.call] if ended else len(history.events)
            self.calls[started.call] = Call(started, ended, start, end)

    def each(self, kind: type[Kind]) -> Iterator[tuple[int, Kind]]:
        return iter(self._by_kind[kind])

    def alone(self, call: Call) -> bool:
        return call.number not in self._raced

    @cached_property
    def _raced(self) -> set[int]:
        accepted = [call for call in self.calls.values() if call.accepted]
        return {number for number, call in self.calls.items() if any(map(call.overlaps, accepted))}

    def raced_before(self, index: int) -> bool:
        return any(
            call.accepted and not self.alone(call)
            for call in self.calls.values()
            if call.start < index
        )

    @cached_property
    def edits(self) -> list[Call]:
        return [call for call in self.calls.values() if call.is_edit and call.accepted]

    @cached_property
    def handleable(self) -> dict[int, Disturbed]:
        """The disturbances that an app may deal with, by their index."""
        return {at: one for at, one in self.each(Disturbed) if DISTURBANCES[one.how].may_be_handled}

    @cached_property
    def is_orderly(self) -> bool:
        """The calls came one at a time, and no fault ended any."""
        calls = [call for call in self.calls.values() if call.accepted]
        return all(self.alone(one) and one.ended and one.ended.status != "unknown" for one in calls)

    @cached_property
    def final_read(self) -> Read | None:
        """The last read, unless a call came after it."""
        reads = list(self.each(Read))
        if reads and all(call.end < reads[-1][0] for call in self.calls.values()):
            return reads[-1][1]
        return None

    @cached_property
    def writers(self) -> dict[tuple[str, str], Call]:
        """Who first saved each checkpoint, by its namespace and id."""
        savings = [event for _, event in self.each(Saving)]
        return {key_of(event.checkpoint): self.calls[event.call] for event in reversed(savings)}

    @cached_property
    def last_checkpoints(self) -> dict[int, str | None]:
        """The root checkpoint at which each call left off."""
        last: dict[int, str | None] = {}
        for event in self.history.events:
            if isinstance(event, Loaded):
                last[event.call] = event.checkpoint
            elif isinstance(event, Saving) and not event.checkpoint.namespace:
                last[event.call] = event.checkpoint.id
        return last

    @cached_property
    def buried(self) -> list[tuple[Call, Checkpoint]]:
        """Acknowledged root checkpoints that the tip does not descend from, edits aside."""
        if self.final_read is None:
            return []
        known = [event.checkpoint for _, event in self.each(Saving)]
        known += self.history.stored or () if self.history.keeps_lineage else ()
        parents = {checkpoint.id: checkpoint.parent for checkpoint in known}
        reachable: set[str] = set()
        at = self.final_read.checkpoint
        while at is not None and at not in reachable:
            reachable.add(at)
            at = parents.get(at)
        return [
            (call, checkpoint)
            for call, checkpoint in self.acknowledged
            if not checkpoint.namespace and checkpoint.id not in reachable
        ]

    @cached_property
    def acknowledged(self) -> list[tuple[Call, Checkpoint]]:
        """The puts that returned, but for those that an edit may have set aside."""
        set_aside_until = max(
            (
                edit.end
                for edit in self.edits
                if edit.started.kind == "delete" or edit.started.pinned
            ),
            default=-1,
        )
        puts = [(event.call, event.checkpoint) for _, event in self.each(Saved)]
        # A put inside a guard's transaction acknowledges nothing, so its call's success does.
        unheard = set(map(key_of, self.history.stored or ())) - {key_of(put) for _, put in puts}
        puts += [
            (event.call, event.checkpoint)
            for _, event in self.each(Saving)
            if self.calls[event.call].ok and key_of(event.checkpoint) in unheard
        ]
        return [
            (self.calls[call], checkpoint)
            for call, checkpoint in puts
            if self.calls[call].start > set_aside_until
        ]


def key_of(checkpoint: Checkpoint) -> tuple[str, str]:
    return checkpoint.namespace, checkpoint.id


def node_of(task: Task) -> str:
    return _ORDINALS.sub("", task.path)


def shown(value: Json, length_max: int = 400) -> str:
    text = canonical(value)
    return text if len(text) <= length_max else text[: length_max - 1] + "…"


def times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count} times")
