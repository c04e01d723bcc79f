"""What callers know in a run: the checkpoints that they have put, and the values they have sent."""

from dataclasses import dataclass, replace
from typing import cast

from thawline.fuzz.protocol.saver import Frame, Replied, SaverOrder, Sent, Versions
from thawline.models.store.history import Delta, Item, Outcome, Written
from thawline.models.store.ops import CopyThread, Op, Put, erases
from thawline.models.store.state import Key


@dataclass
class _Attempt:
    put: Put
    parent_versions: Versions
    versions: Versions | None = None
    acknowledged: bool = False


class SaverCallers:
    """Keeps any sequence of calls one that LangGraph could make, however it was shrunk."""

    def __init__(self) -> None:
        self._attempts: dict[Key, _Attempt] = {}
        self._ops: dict[int, Op] = {}
        self._doomed: dict[int, list[Key]] = {}
        self._tokens: dict[str, str] = {}
        self._frames: dict[int, list[Frame]] = {}

    def request(self, call: int, op: Op) -> SaverOrder:
        request = self._put(op) if isinstance(op, Put) else SaverOrder(op)
        self._ops[call] = request.op
        if erases(op):
            done = (key for key, attempt in self._attempts.items() if attempt.acknowledged)
            self._doomed[call] = [key for key in done if key[0] == getattr(op, "thread", None)]
        return request

    def _put(self, op: Put) -> SaverOrder:
        key = (op.thread, op.ns, op.id)
        if key not in self._attempts:
            parent = self._attempts.get((op.thread, op.ns, op.parent or -1))
            # LangGraph sends a checkpoint only once its parent is saved.
            if parent and parent.acknowledged and parent.versions is not None:
                held = dict(parent.put.kept) | dict(parent.put.values)
                kept = tuple(pair for pair in held.items() if pair[0] not in dict(op.values))
                self._attempts[key] = _Attempt(replace(op, kept=kept), parent.versions)
            else:
                self._attempts[key] = _Attempt(replace(op, parent=None, kept=()), {})
        attempt = self._attempts[key]
        put = replace(attempt.put, owner=op.owner)
        return SaverOrder(put, parent_versions=attempt.parent_versions, versions=attempt.versions)

    def note(self, sent: Sent) -> None:
        self._tokens |= sent.tokens
        op = self._ops[sent.call]
        if isinstance(op, Put) and sent.frame:
            self._frames.setdefault(op.id, []).append(sent.frame)
            if attempt := self._attempts.get((op.thread, op.ns, op.id)):
                attempt.versions = cast(Versions, sent.frame["channel_versions"])

    def hear(self, replied: Replied) -> Outcome:
        op, outcome = self._ops[replied.call], replied.outcome
        if outcome.status == "ok":
            if isinstance(op, Put) and (attempt := self._attempts.get((op.thread, op.ns, op.id))):
                attempt.acknowledged = True
            elif isinstance(op, CopyThread):
                for (thread, *rest), attempt in list(self._attempts.items()):
                    if thread == op.thread:
                        copy = replace(attempt, put=replace(attempt.put, thread=op.to))
                        self._attempts.setdefault(cast(Key, (op.to, *rest)), copy)
            for key in self._doomed.get(replied.call, ()):
                self._attempts.pop(key, None)
        return replace(
            outcome,
            items=tuple(map(self._item, outcome.items, replied.frames)),
            deltas=tuple(
                Delta(one.channel, one.seed and self._token(one.seed), self._writes(one.writes))
                for one in outcome.deltas
            ),
        )

    def _token(self, fingerprint: str) -> str:
        return self._tokens.get(fingerprint, f"`{fingerprint}`")

    def _writes(self, writes: tuple[Written, ...]) -> tuple[Written, ...]:
        return tuple((task, channel, self._token(value)) for task, channel, value in writes)

    def _item(self, item: Item, frame: Frame) -> Item:
        changes = (
            tuple(field for field in sent if sent[field] != frame[field])
            for sent in self._frames.get(item.id, ())
        )
        return replace(
            item,
            values={channel: self._token(value) for channel, value in item.values.items()},
            writes=self._writes(item.writes),
            altered=item.altered + min(changes, key=len, default=()),
        )
