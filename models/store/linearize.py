"""Looks for an order of the calls, true to real time, in which the store explains each result."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

from thawline.models.anomalies import Finding, Signature
from thawline.models.store.history import SaverCall
from thawline.models.store.known import LATE_PUT_WINS, PUT_LOSES_VALUES, WRITE_SURVIVES
from thawline.models.store.ops import (
    Claim,
    DeleteThread,
    Prune,
    Put,
    PutWrites,
    Read,
    Write,
    erases,
)
from thawline.models.store.reads import differences, weight
from thawline.models.store.scenario import SaverTraits
from thawline.models.store.state import Store, apply, prune, replace_tip


class Breach(NamedTuple):
    finding: Finding
    call: int
    """The index of the call whose result shows it."""


def check(calls: Sequence[SaverCall], traits: SaverTraits) -> list[Breach]:
    """One breach for each signature. None means that the history is linearizable."""
    strict = _Search(calls, traits, ()).run()
    licences = [LATE_PUT_WINS] if traits.shallow else []
    if any(erases(one.op) and _races(one, calls) for one in calls):
        licences += [WRITE_SURVIVES, PUT_LOSES_VALUES]
    if not strict or not licences:
        return strict
    for size in range(1, len(licences) + 1):
        for granted in combinations(licences, size):
            if not (left := _Search(calls, traits, granted).run()):
                first, call = strict[0]
                return [Breach(Finding(*s, first.expected, first.observed), call) for s in granted]
    return left


def _races(call: SaverCall, calls: Sequence[SaverCall]) -> list[int]:
    """The other calls that change the same thread meanwhile."""
    thread = getattr(call.op, "thread", None)
    return [
        index
        for index, other in enumerate(calls)
        if isinstance(other.op, Put | PutWrites | DeleteThread | Prune)
        and other.op.thread == thread
        and other.overlaps(call)
    ]


@dataclass(frozen=True)
class _World:
    """One way in which things may stand."""

    store: Store
    pending: frozenset[int] = frozenset()
    """The writes that have begun and have not taken effect."""
    seen: tuple[tuple[int, tuple[Store, ...]], ...] = ()
    """For each call in flight, the stores that there have been since it began."""

    def after(self, write: int, store: Store) -> "_World":
        seen = tuple((c, s if s[-1] == store else (*s, store)) for c, s in self.seen if c != write)
        return _World(store, self.pending - {write}, seen)

    def forget(self, call: int) -> "_World":
        return replace(self, seen=tuple(pair for pair in self.seen if pair[0] != call))


class _Search:
    """Goes through the history once, and keeps every world that explains it so far."""

    def __init__(
        self, calls: Sequence[SaverCall], traits: SaverTraits, granted: Sequence[Signature]
    ) -> None:
        self._calls = calls
        self._traits = traits
        self._granted = granted
        self._breaches: dict[Signature, Breach] = {}

    def run(self) -> list[Breach]:
        worlds = [_World(Store())]
        moments = [(t, i) for i, call in enumerate(self._calls) for t in (call.began, call.ended)]
        for moment, index in sorted(moments):
            call = self._calls[index]
            if moment == call.began:
                pending = {index} if isinstance(call.op, Write) else set()
                worlds = [
                    _World(w.store, w.pending | pending, (*w.seen, (index, (w.store,))))
                    for w in worlds
                ]
            else:
                ended = self._end(index, self._spread(worlds))
                worlds = list(dict.fromkeys(world.forget(index) for world in ended))
        return list(self._breaches.values())

    def _spread(self, worlds: list[_World]) -> list[_World]:
        """Add the worlds in which some pending writes have taken effect."""
        found, known = list(worlds), set(worlds)
        for world in found:
            for write in sorted(world.pending):
                for store in self._effects(write, world):
                    if (following := world.after(write, store)) not in known:
                        known.add(following)
                        found.append(following)
        return found

    def _end(self, index: int, worlds: list[_World]) -> list[_World]:
        """After a breach it goes on with the closest worlds, so that one hides no other."""
        call = self._calls[index]
        op, outcome = call.op, call.outcome
        if outcome.status == "error" and not self._may_raise(call):
            observed = f"{outcome.error}: {outcome.message}"
            cause = f"it raises {outcome.error}"
            self._note(index, Finding("unexpected-error", op.do, cause, "no error", observed))
        if isinstance(op, Read):
            if outcome.status != "ok":
                return worlds
            verdicts = [differences(op, outcome, dict(w.seen)[index], self._traits) for w in worlds]
            closest = min(verdicts, key=weight)
            self._note(index, *closest)
            pairs = zip(worlds, verdicts, strict=True)
            return [world for world, verdict in pairs if weight(verdict) == weight(closest)]
        if done := [world for world in worlds if index not in world.pending]:
            return done
        if outcome.status == "ok":
            cause, expected, observed = "a superseded writer is not refused", "a refusal", "none"
            self._note(index, Finding("forked-lineage", op.do, cause, expected, observed))
        else:
            cause = "the present owner is refused"
            self._note(index, Finding("unexpected-error", op.do, cause, "no error", "a refusal"))
        return [
            world.after(index, store)
            for world in worlds
            for store in (world.store, *apply(world.store, op))
        ]

    def _may_raise(self, call: SaverCall) -> bool:
        """A saver may turn away a write to a thread that is being deleted."""
        return (
            isinstance(call.op, Put | PutWrites | Prune)
            and "deadlock" not in (call.outcome.error + call.outcome.message).lower()
            and any(
                isinstance(self._calls[other].op, DeleteThread | Prune)
                and (erases(self._calls[other].op) or isinstance(call.op, Prune))
                for other in _races(call, self._calls)
            )
        )

    def _note(self, call: int, *findings: Finding) -> None:
        for finding in findings:
            self._breaches.setdefault(finding.signature, Breach(finding, call))

    def _effects(self, index: int, world: _World) -> Iterator[Store]:
        call, store = self._calls[index], world.store
        op, status = call.op, call.outcome.status
        assert isinstance(op, Write)
        if status in ("error", "unknown"):
            yield store
        if isinstance(op, Put | PutWrites) and op.owner is not None:
            if (op.thread, op.owner) not in store.owners:
                yield from [store] if status != "ok" else []
                return
            if status == "refused":
                # A claim in flight may already have cut the owner off.
                claims = (c for c in self._calls if isinstance(c.op, Claim) and c.overlaps(call))
                yield from [store] if any(claims) else []
                return
        if isinstance(op, Prune) and not erases(op):
            yield from (prune(store, op.thread, seen) for seen in dict(world.seen)[index])
            return
        for following in apply(store, op, self._traits.shallow):
            yield following
            if self._granted:
                yield from self._licensed(index, world, following)

    def _licensed(self, index: int, world: _World, store: Store) -> Iterator[Store]:
        call = self._calls[index]
        op, rivals = call.op, _races(call, self._calls)
        if isinstance(op, Put) and LATE_PUT_WINS in self._granted:
            tip = world.store.tip(op.thread, op.ns)
            if tip and tip.key[2] not in (op.parent, op.id):
                yield replace_tip(world.store, op, vague=True)
        if isinstance(op, Put) and any(erases(self._calls[other].op) for other in rivals):
            yield from self._stripped(store, op)
        if erases(op) and WRITE_SURVIVES in self._granted:
            stores = [store]
            for again in (self._calls[other].op for other in rivals if other not in world.pending):
                if isinstance(again, Put | PutWrites):
                    redone = [apply(one, again)[0] for one in stores]
                    stores += redone
                    if isinstance(again, Put):
                        stores += [s for one in redone for s in self._stripped(one, again)]
            yield from stores

    def _stripped(self, store: Store, op: Put) -> Iterator[Store]:
        if PUT_LOSES_VALUES in self._granted and (row := store.row((op.thread, op.ns, op.id))):
            bare = row._replace(optional=frozenset(dict(row.values)))
            yield replace(store, rows=store.rows - {row} | {bare})
