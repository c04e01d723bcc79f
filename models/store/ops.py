"""What can be asked of a saver. A value is a token, `kind#number`, that a worker makes real."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from thawline.models.values import Json

Pairs: TypeAlias = tuple[tuple[str, str], ...]
"""Channels, each with a value."""

ThreadState: TypeAlias = Literal["paused", "finished", "forked"]

EMPTY = "empty"
"""The value of a channel that has a new version and holds nothing, as a consumed trigger does."""

CONSTANTS = ("none", "true", "false", "zero", "blank", "empty-list", "empty-dict")
KINDS = (
    *("list", "text", "int", "float", "dict", "bytes", "unicode", "messages", "objects"),
    *("awkward", "long-text", "big", "huge", "send", "interrupt", "snapshot"),
)

CHANNELS = ("messages", "documents", "summary", "branch:to:tools")
SPECIAL_SLOTS = {"__error__": -1, "__scheduled__": -2, "__interrupt__": -3, "__resume__": -4}

# Each name begins another, or differs from it only in case or by a wildcard of LIKE.
THREADS = ("t", "t_1", "t-1", "T")
NAMESPACES = ("", "child:1", "child:1|inner:2", "child:12")

# By id, by path and by number they come in three different orders.
TASKS = (
    ("f3a1c2d4-0000-5000-8000-000000000001", "~__pregel_pull, tools"),
    ("fe52b7e9-0000-5000-8000-000000000002", "~__pregel_pull, agent"),
    ("1c9d04aa-0000-5000-8000-000000000003", "~__pregel_push, 0000000010, False"),
    ("8b77e310-0000-5000-8000-000000000004", "~__pregel_push, 0000000002, False"),
    ("ff08d5c1-0000-5000-8000-000000000005", "~__pregel_pull, Zoë"),
    ("c4e6f982-0000-5000-8000-000000000006", ""),
    ("00000000-0000-0000-0000-000000000000", ""),
)


def metadata_of(checkpoint: int) -> dict[str, Json]:
    """It follows from the id, so that a step stays short. `tenant` travels in the config."""
    number = checkpoint // 10
    return {
        "source": ("loop", "input", "loop", "update", "fork")[number % 5],
        "step": number - 2,
        "parents": {},
        "run_id": f"run-{number // 3}",
        "reviewed": number % 2 == 0,
        "labels": {"tier": [number % 2, "a"]},
        "tenant": ("acme", "o'neil_%", "7")[number % 3],
    }


@dataclass(frozen=True)
class Put:
    """A second put of one id is a retry: it sends what the first one sent."""

    id: int
    parent: int | None = None
    values: Pairs = ()
    """The channels with a new version."""
    thread: str = "t"
    ns: str = ""
    kept: Pairs = ()
    """The channels carried over from the parent. Filled in when the call is made."""
    owner: int | None = None
    do: Literal["put"] = "put"


@dataclass(frozen=True)
class PutWrites:
    checkpoint: int
    task: int
    writes: Pairs
    thread: str = "t"
    ns: str = ""
    owner: int | None = None
    do: Literal["put_writes"] = "put_writes"


@dataclass(frozen=True)
class Get:
    checkpoint: int | None = None
    thread: str = "t"
    ns: str | None = ""
    """None leaves the key out of the config, which means the root."""
    do: Literal["get_tuple"] = "get_tuple"


@dataclass(frozen=True)
class List:
    thread: str | None = "t"
    ns: str | None = None
    checkpoint: int | None = None
    filter: tuple[tuple[str, str | int | bool], ...] = ()
    before: int | None = None
    limit: int | None = None
    take: int | None = None
    """Close the iterator after this many."""
    do: Literal["list"] = "list"


@dataclass(frozen=True)
class DeltaHistory:
    checkpoint: int
    channels: tuple[str, ...]
    thread: str = "t"
    ns: str = ""
    do: Literal["get_delta_channel_history"] = "get_delta_channel_history"


@dataclass(frozen=True)
class DeleteThread:
    thread: str = "t"
    do: Literal["delete_thread"] = "delete_thread"


@dataclass(frozen=True)
class Prune:
    strategy: Literal["keep_latest", "delete"] = "keep_latest"
    thread: str = "t"
    do: Literal["prune"] = "prune"


@dataclass(frozen=True)
class CopyThread:
    to: str
    thread: str = "t"
    do: Literal["copy_thread"] = "copy_thread"


@dataclass(frozen=True)
class DeleteForRuns:
    run: str
    do: Literal["delete_for_runs"] = "delete_for_runs"


@dataclass(frozen=True)
class SetUp:
    """`setup()` once more, as at each start of a service."""

    do: Literal["setup"] = "setup"


@dataclass(frozen=True)
class Claim:
    """Supersede the thread's owner. Writes name the claim that they go through."""

    owner: int
    thread: str = "t"
    do: Literal["claim"] = "claim"


@dataclass(frozen=True)
class Leftovers:
    """Ask the database, not the saver, which tables still hold a thread's channels."""

    thread: str = "t"
    do: Literal["leftovers"] = "leftovers"


@dataclass(frozen=True)
class RunGraph:
    """Have a real graph leave a thread in some state, or take it from there to its end."""

    state: ThreadState
    part: Literal["leave", "finish"]
    do: Literal["graph"] = "graph"


Read: TypeAlias = Get | List | DeltaHistory | Leftovers | RunGraph
Write: TypeAlias = (
    Put | PutWrites | DeleteThread | Prune | CopyThread | DeleteForRuns | SetUp | Claim
)
Op: TypeAlias = Read | Write


def erases(op: Op) -> bool:
    return isinstance(op, DeleteThread) or (isinstance(op, Prune) and op.strategy == "delete")
