"""Where in its turn a checkpoint stands. Each checkpoint carries this in its metadata."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast

from langgraph.checkpoint.base import Checkpoint, CheckpointMetadata
from langgraph.checkpoint.serde.types import TASKS
from langgraph.types import Send

_TURN = "thawline_turn"
_VISITS = "thawline_visits"


@dataclass(frozen=True)
class Mark:
    turn: str
    """The id of the checkpoint that took the turn's input. A count of turns would not do: it
    repeats after `delete_thread`, after time travel, and between two inputs that race."""
    visits: Mapping[str, int]
    """For each node, in how many of the turn's supersteps it has run."""
    versions_seen: Mapping[str, Mapping[str, Any]]
    sent_to: frozenset[str]

    def stamp(self, metadata: CheckpointMetadata) -> CheckpointMetadata:
        return cast(CheckpointMetadata, {**metadata, _TURN: self.turn, _VISITS: dict(self.visits)})


def stored_mark(checkpoint: Checkpoint, metadata: Mapping[str, Any]) -> Mark:
    """A checkpoint from before the guard was adopted counts as the start of a turn."""
    return _mark(checkpoint, metadata.get(_TURN, checkpoint["id"]), metadata.get(_VISITS, {}))


def next_mark(parent: Mark | None, checkpoint: Checkpoint, metadata: CheckpointMetadata) -> Mark:
    if parent is None or metadata.get("source") == "input":
        return _mark(checkpoint, checkpoint["id"], {})
    ran = {
        node
        for node, seen in checkpoint["versions_seen"].items()
        if seen != parent.versions_seen.get(node, {})
    }
    # A `Send` leaves no trace in `versions_seen`. An edit or a fork may carry it over unrun.
    is_superstep = metadata.get("source") == "loop"
    ran |= parent.sent_to if is_superstep else parent.sent_to - _sent_to(checkpoint)
    visits = dict(parent.visits)
    for node in sorted(ran - {"__start__", "__interrupt__"}):
        visits[node] = visits.get(node, 0) + 1
    return _mark(checkpoint, parent.turn, visits)


def _mark(checkpoint: Checkpoint, turn: str, visits: Mapping[str, int]) -> Mark:
    # LangGraph goes on changing a checkpoint that it has loaded.
    versions_seen = {node: dict(seen) for node, seen in checkpoint["versions_seen"].items()}
    return Mark(turn, visits, versions_seen, _sent_to(checkpoint))


def _sent_to(checkpoint: Checkpoint) -> frozenset[str]:
    packets = checkpoint["channel_values"].get(TASKS) or ()
    return frozenset(packet.node for packet in packets if isinstance(packet, Send))
