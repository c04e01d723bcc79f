"""Draws scenarios for a saver. Each rule is open or shut by the state of the store model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import count
from typing import TypeVar

from hypothesis import strategies as st

from thawline.models.store.ops import (
    CHANNELS,
    CONSTANTS,
    EMPTY,
    NAMESPACES,
    SPECIAL_SLOTS,
    TASKS,
    THREADS,
    CopyThread,
    DeleteForRuns,
    DeleteThread,
    DeltaHistory,
    Get,
    List,
    Op,
    Pairs,
    Prune,
    Put,
    PutWrites,
    SetUp,
    Write,
    metadata_of,
)
from thawline.models.store.scenario import Ask, Kill, Release, SaverTraits, Step
from thawline.models.store.state import Key, Store, apply

T = TypeVar("T")

# Repeats set the odds. Savers keep plain values apart from the others, so both are common.
_KINDS = (
    *("list", "list", "list", "dict", "dict", "messages", "text", "text", "int", "float"),
    *("bytes", "unicode", "objects", "awkward", "long-text", "big", *CONSTANTS),
)
_FILTERS = ("source", "step", "tenant", "reviewed", "run_id")
_ODD_FILTERS: Sequence[tuple[str, str | int]] = (
    ("tenant", 7),
    ("step", "0"),
    ("absent", "x"),
    ("tenant", "o'neil"),
    ("step", 0),
)


@cache
def _below(size: int) -> st.SearchStrategy[int]:
    return st.sampled_from(range(size))


class _Author:
    """Writes a scenario, and steps the model beside it."""

    def __init__(self, draw: st.DrawFn, traits: SaverTraits, prunes: bool = False) -> None:
        self.steps: list[Step] = []
        self.store = Store()
        self.workers = "AB" if traits.shared else "A"
        self._draw = draw
        self._traits = traits
        self._stamps = count(1)
        self._ids = count(10, 10)
        self._puts: dict[Key, Put] = {}
        # LangGraph's savers refuse to prune a thread that has a DeltaChannel.
        self._snapshots = "prune" not in traits.methods or not (prunes or self.pick([True, False]))

    def pick(self, options: Sequence[T]) -> T:
        return options[self._draw(_below(len(options)))] if len(options) > 1 else options[0]

    def ask(self, op: Op, worker: str | None = None) -> None:
        self.steps.append(Ask(op, worker or self.pick(self.workers)))
        if isinstance(op, Put):
            self._puts.setdefault((op.thread, op.ns, op.id), op)
        if isinstance(op, Write):
            self.store = apply(self.store, op, self._traits.shallow)[0]

    def value(self, kinds: Sequence[str] = _KINDS) -> str:
        kind = self.pick(kinds)
        return kind if kind in (*CONSTANTS, EMPTY) else f"{kind}#{next(self._stamps)}"

    def changes(self) -> Pairs:
        kinds = (*_KINDS, *[EMPTY] * 4, *["snapshot"] * 2 * self._snapshots)
        channels = dict.fromkeys(self.pick(CHANNELS) for _ in range(self.pick([1, 2, 3, 4, 0])))
        return tuple((channel, self.value(kinds)) for channel in channels)

    def rich_changes(self) -> Pairs:
        """Enough to tell half a put from a whole one."""
        kinds = (["list", "messages"], ["dict", "dict", "big"], ["text", "int", "long-text"])
        return tuple(zip(CHANNELS, map(self.value, kinds), strict=False))

    def writes(self, size: int, kinds: Sequence[str] = _KINDS) -> Pairs:
        return tuple((self.pick(CHANNELS[:3]), self.value(kinds)) for _ in range(size))

    def special(self, *channels: str) -> Pairs:
        kinds = {"__interrupt__": ["interrupt"], "__resume__": ["list"]}
        return tuple((c, self.value(kinds.get(c, ["text", "dict"]))) for c in channels)

    def child(self, key: Key | None, values: Pairs, lane: tuple[str, str] = ("t", "")) -> Put:
        thread, ns = key[:2] if key else lane
        return Put(next(self._ids), key[2] if key else None, values, thread, ns)

    def tip(self, lane: tuple[str, str] = ("t", "")) -> Key | None:
        row = self.store.tip(*lane)
        return row.key if row else None

    def chain(self, length: int, lane: tuple[str, str] = ("t", "")) -> None:
        worker = self.pick(self.workers)
        for _ in range(length):
            values = ((CHANNELS[0], self.value(["list"])),)
            self.ask(self.child(self.tip(lane), values, lane), worker)

    def step(self) -> None:
        rules: list[Callable[[], None]] = [self._extend] * 5
        if self.store.rows:
            rules += [self._put_writes] * 6 + [self._get] * 3 + [self._list] * 5
            rules += [self._overtake, self._retry, self._rarely]
        if self.store.rows and not self._traits.shallow:
            rules += [self._fork, self._fork, self._put_late, self._delta_history, self._remove]
        if self.store.cells:
            rules += [self._write_again] * 3
        self.pick(rules)()

    def _key(self) -> Key:
        return self.pick(sorted((row.key for row in self.store.rows), key=lambda k: (-k[2], k)))

    def _lane(self) -> tuple[str, str]:
        return self.pick([THREADS[0]] * 5 + [*THREADS]), self.pick([""] * 3 + [*NAMESPACES])

    def _extend(self) -> None:
        lane = self._lane()
        self.ask(self.child(self.tip(lane), self.changes(), lane))

    def _fork(self) -> None:
        self.ask(self.child(self._key(), self.changes()))

    def _put_late(self) -> None:
        """From a writer whose clock is behind, or who was slow to save."""
        thread, ns, parent = self._key()
        if parent % 10 < 9 and all(key[2] != parent + 1 for key in self._puts):
            self.ask(Put(parent + 1, parent, self.changes(), thread, ns))

    def _retry(self) -> None:
        if put := self._puts.get(self._key()):
            self.ask(put)

    def _some_writes(self) -> Pairs:
        match self.pick(["plain"] * 5 + ["special"] * 3 + ["mixed", "many", "send"]):
            case "special":
                channels = ["__interrupt__", "__resume__", *SPECIAL_SLOTS]
                return self.special(*dict.fromkeys([self.pick(channels), self.pick(channels)]))
            case "mixed":
                parts = [self.special("__resume__"), self.writes(2)]
                return (*parts.pop(self.pick([0, 1])), *parts[0])
            case "many":
                size = self.pick([12, 12, 35, 130])
                return tuple((CHANNELS[0], self.value(["int"])) for _ in range(size))
            case "send":
                return tuple(("__pregel_tasks", self.value(["send"])) for _ in range(2))
        writes = self.writes(self.pick([1, 2, 3]))
        return writes + writes[: self.pick([0, 0, 0, 1])]  # Two equal writes are still two.

    def _put_writes(self) -> None:
        thread, ns, checkpoint = self._key()
        for _ in range(self.pick([1, 2, 3])):
            task = self.pick(range(len(TASKS)))
            self.ask(PutWrites(checkpoint, task, self._some_writes(), thread, ns))

    def _write_again(self) -> None:
        ops = [step.op for step in self.steps if isinstance(step, Ask)]
        live = {cell.key for cell in self.store.cells}
        earlier = [
            op
            for op in ops
            if isinstance(op, PutWrites) and (op.thread, op.ns, op.checkpoint) in live
        ]
        if earlier:
            op = self.pick(earlier)
            changed = tuple((channel, self.value(["list"])) for channel, _ in op.writes)
            longer = op.writes + self.writes(1)
            writes = self.pick([changed, changed, op.writes, longer, self._some_writes()])
            self.ask(replace(op, writes=writes))

    def _overtake(self) -> None:
        """LangGraph saves in the background, so writes may land before their checkpoint."""
        lane = self._lane()
        put = self.child(self.tip(lane), self.changes(), lane)
        self.ask(PutWrites(put.id, self.pick([0, 1]), self._some_writes(), *lane))
        self.ask(put)

    def _get(self) -> None:
        thread, ns, checkpoint = self._key()
        options = [Get(None, thread, ns), Get(None, thread, None), Get(None, *self._lane())]
        if not self._traits.shallow:
            options += [Get(checkpoint, thread, ns)] * 2
            options += [Get(checkpoint, *self._lane()), Get(checkpoint + 5, thread, ns)]
        self.ask(self.pick(options))

    def _list(self) -> None:
        thread, ns, checkpoint = self._key()
        op = self.pick([List(thread, ns)] * 4 + [List(thread), List(*self._lane()), List(None)])
        if self._traits.shallow:
            self.ask(op if op.thread else List(thread))
            return
        metadata = metadata_of(checkpoint)
        for _ in range(self.pick([1, 2, 0, 3])):
            match self.pick(["filter", "before", "limit"] * 2 + ["odd filter", "take", "id"]):
                case "filter":
                    name = self.pick(_FILTERS)
                    op = replace(
                        op, filter=tuple({**dict(op.filter), name: metadata[name]}.items())
                    )
                case "odd filter":
                    op = replace(op, filter=(self.pick(_ODD_FILTERS),))
                case "before":
                    op = replace(op, before=self._key()[2])
                case "limit":
                    op = replace(op, limit=self.pick([1, 2, 1, 3, 7, 0]))
                case "take":
                    op = replace(op, take=self.pick([1, 2]))
                case "id" if op.thread:
                    op = replace(op, checkpoint=checkpoint)
        self.ask(op)

    def _delta_history(self) -> None:
        if "get_delta_channel_history" in self._traits.methods:
            thread, ns, checkpoint = self._key()
            self.ask(DeltaHistory(checkpoint, CHANNELS[: self.pick([3, 1])], thread, ns))

    def removals(self, key: Key) -> list[Op]:
        ops: list[Op] = [DeleteThread(key[0]), Prune("delete", key[0])]
        ops += [] if self._snapshots else [Prune(thread=key[0])]
        ops += [DeleteForRuns(metadata_of(key[2])["run_id"])]
        return [op for op in ops if op.do in self._traits.methods]

    def copies(self, thread: str) -> list[Op]:
        used = {getattr(s.op, "to", None) for s in self.steps if isinstance(s, Ask)}
        free = [t for t in THREADS if t not in used and all(k[0] != t for k in self._puts)]
        return [CopyThread(to, thread) for to in free[:1] if "copy_thread" in self._traits.methods]

    def _remove(self) -> None:
        key = self._key()
        if removals := self.removals(key):
            self.ask(self.pick(removals))
            put = self._puts.get(key)
            # The same checkpoint once more shows whether its writes went with it.
            if put and put.parent is None and not self.store.keys_of(key[0]):
                self.ask(put if self.pick([True, False]) else Get(None, *key[:2]))

    def _rarely(self) -> None:
        match self.pick(["chain", "chain", "copy", "setup", "huge"]):
            case "chain":
                self.chain(self.pick([6, 12]), self._lane())
            case "copy":
                for op in self.copies(self._key()[0]):
                    self.ask(op)
            case "setup":
                self.ask(SetUp())
            case "huge":
                self.ask(self.child(self.tip(), ((CHANNELS[1], self.value(["huge"])),)))


@st.composite
def serial_steps(draw: st.DrawFn, traits: SaverTraits, length: int = 0) -> tuple[Step, ...]:
    """One call at a time, from any worker."""
    author = _Author(draw, traits)
    for _ in range(length or author.pick([14, 8, 22, 30])):
        author.step()
    return tuple(author.steps)


@st.composite
def long_threads(draw: st.DrawFn, traits: SaverTraits, length: int) -> tuple[Step, ...]:
    """Past the size of a page, a batch or a cache."""
    author = _Author(draw, traits)
    author.ask(author.child(None, author.rich_changes()))
    author.ask(PutWrites(10, 0, author.writes(2)))
    author.chain(length - 1)
    return tuple(author.steps)


@dataclass(frozen=True)
class Arena:
    """A thread with some history, and the calls that might meet on it. The likeliest lead."""

    prelude: tuple[Step, ...]
    calls: tuple[Op, ...]
    alone: tuple[Op, ...]
    """Calls that are crashed and not raced: nothing says what they owe to a concurrent writer."""


def _arena(author: _Author, traits: SaverTraits) -> Arena:
    author.ask(author.child(None, author.rich_changes()), "A")
    root = author.tip()
    author.ask(author.child(root, author.rich_changes()[1:]), author.workers[-1])
    tip = author.tip()
    assert root and tip
    plain = ["list", "text", "dict"]
    author.ask(PutWrites(tip[2], 0, author.special("__interrupt__", "__resume__")), "A")
    first = author.child(tip, author.rich_changes())
    calls: list[Op] = [
        first,
        author.child(tip, author.rich_changes()[:2]),
        PutWrites(tip[2], 1, author.writes(3, plain)),
        PutWrites(tip[2], 2, author.writes(2, plain)),
        Get(),
        List(ns=""),
        *author.removals(tip)[:1],
        PutWrites(tip[2], 0, author.special("__interrupt__", "__resume__")),
        PutWrites(tip[2], 1, author.writes(3, plain)),
        PutWrites(first.id, 3, author.writes(2, plain)),
        author.child(None, author.rich_changes(), ("t", NAMESPACES[1])),
        author.child(None, author.rich_changes(), (THREADS[1], "")),
        *(op for op in author.removals(tip) if op == Prune()),
    ]
    if not traits.shallow:
        calls += [author.child(root, author.changes()), Get(tip[2])]
    many = tuple((CHANNELS[0], author.value(["int"])) for _ in range(130))
    alone = [
        PutWrites(tip[2], 4, many),
        author.child(tip, ((CHANNELS[1], author.value(["huge"])), *author.rich_changes()[:1])),
        *(op for op in author.removals(tip) if op not in calls),
        *author.copies("t"),
    ]
    return Arena(tuple(author.steps), tuple(calls), tuple(alone))


@st.composite
def arenas(draw: st.DrawFn, traits: SaverTraits) -> Arena:
    return _arena(_Author(draw, traits, prunes=True), traits)


@st.composite
def tangles(draw: st.DrawFn, traits: SaverTraits, crashes: bool) -> tuple[Step, ...]:
    """Up to four calls in flight, held and released at any gates."""
    author = _Author(draw, traits, prunes=True)
    arena = _arena(author, traits)
    steps = list(arena.prelude)
    gates = [2, 3, 4, 1, 5, 6]
    for _ in range(author.pick([2, 3, 4])):
        worker = author.pick(author.workers + "C" * traits.shared)
        steps.append(Ask(author.pick(arena.calls), worker, author.pick([*gates[:3], *gates, None])))
        if author.pick([False, False, True]):
            steps.append(Release(author.pick([None, *gates])))
    if crashes:
        steps.append(Kill(author.pick([s.worker for s in steps[3:] if isinstance(s, Ask)])))
    steps += [Release()] * author.pick([1, 0, 2])
    steps.append(Ask(Get() if author.pick([True, False]) else List(), author.pick(author.workers)))
    return tuple(steps)
