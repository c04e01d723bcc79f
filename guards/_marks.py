"""Where in its turn a checkpoint stands. Each checkpoint carries this in its metadata."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, cast

from langgraph.checkpoint.base import Checkpoint, CheckpointMetadata

from thawline.guards._fingerprints import fingerprint
from thawline.guards._records import sends_of, sent_to
from thawline.guards._tool_calls import sent_tool_call

_TURN = "thawline_turn"
_VISITS = "thawline_visits"
_HISTORY = "thawline_history"


@dataclass(frozen=True)
class History:
    """What has steered a turn so far, as hashes."""

    key_format: int = 2
    """That which the turn began with. Format 1 numbers a tool call by its `Send`."""
    input: str | None = None
    answers: str | None = None
    edits: str | None = None
    skipped: Mapping[str, int] = field(default_factory=dict)
    """By tool node: the messages for which it never ran, since all their calls were rejected."""

    def after(self, *, answers: Any = None, edits: Any = None) -> "History":
        return replace(
            self,
            answers=fingerprint([self.answers, answers]) if answers else self.answers,
            edits=fingerprint([self.edits, edits]) if edits else self.edits,
        )


@dataclass(frozen=True)
class Mark:
    turn: str
    """The hash of the request id, or else the id of the checkpoint that took the turn's input. A
    count of turns would not do: it repeats after `delete_thread`, after time travel, and between
    two inputs that race."""
    visits: Mapping[str, int]
    """For each node, in how many of the turn's supersteps it has run."""
    history: History
    versions_seen: Mapping[str, Mapping[str, Any]]
    sent_to: frozenset[str]

    def stamp(self, metadata: CheckpointMetadata) -> CheckpointMetadata:
        history = {name: value for name, value in vars(self.history).items() if value}
        stamp = {_TURN: self.turn, _VISITS: dict(self.visits), _HISTORY: history}
        return cast(CheckpointMetadata, {**metadata, **stamp})


def stored_mark(checkpoint: Checkpoint, metadata: Mapping[str, Any]) -> Mark:
    """A checkpoint from before the guard was adopted counts as the start of a turn."""
    stored = metadata.get(_HISTORY, {"key_format": 1})
    history = History(**{name: stored[name] for name in vars(History()) if name in stored})
    turn = metadata.get(_TURN, checkpoint["id"])
    return _mark(checkpoint, turn, metadata.get(_VISITS, {}), history)


def first_mark(checkpoint: Checkpoint, turn: str | None, input_hash: str | None) -> Mark:
    return _mark(checkpoint, turn or checkpoint["id"], {}, History(input=input_hash))


def next_mark(parent: Mark, checkpoint: Checkpoint, metadata: CheckpointMetadata) -> Mark:
    ran, visits = nodes_that_ran(parent, checkpoint, metadata), dict(parent.visits)
    for node in sorted(ran):
        visits[node] = visits.get(node, 0) + 1
    history = parent.history
    if metadata.get("source") == "loop":
        # The node that sends tool calls runs once for each message, even if it sends none.
        messages = max((visits[node] for node in ran), default=0)
        skipped = dict(history.skipped)
        for node in {send.node for send in sends_of(checkpoint) if sent_tool_call(send.arg)}:
            if (count := messages - visits.get(node, 0) - 1) > skipped.get(node, 0):
                skipped[node] = count
        history = replace(history, skipped=skipped)
    return _mark(checkpoint, parent.turn, visits, history)


def nodes_that_ran(parent: Mark, checkpoint: Checkpoint, metadata: CheckpointMetadata) -> set[str]:
    ran = {
        node
        for node, seen in checkpoint["versions_seen"].items()
        if seen != parent.versions_seen.get(node, {})
    }
    # A `Send` leaves no trace in `versions_seen`. An edit or a fork may carry it over unrun.
    is_superstep = metadata.get("source") == "loop"
    ran |= parent.sent_to if is_superstep else parent.sent_to - sent_to(checkpoint)
    return ran - {"__start__", "__interrupt__"}


def _mark(checkpoint: Checkpoint, turn: str, visits: Mapping[str, int], history: History) -> Mark:
    # LangGraph goes on changing a checkpoint that it has loaded.
    versions_seen = {node: dict(seen) for node, seen in checkpoint["versions_seen"].items()}
    return Mark(turn, visits, history, versions_seen, sent_to(checkpoint))
