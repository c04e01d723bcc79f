"""Words for the calls of a scenario."""

from collections.abc import Iterable

from thawline.models.store import ops
from thawline.models.store.history import Outcome

_SHOWN_MAX = 6


def spell(op: ops.Op) -> str:
    thread, ns = getattr(op, "thread", "t"), getattr(op, "ns", None)
    place = [f"thread={thread}"] * (thread != "t") + [f"ns={ns}"] * bool(ns)
    place += [f"owner={owner}"] if (owner := getattr(op, "owner", None)) else []
    parts: list[str] = []
    match op:
        case ops.Put():
            parts = [f"c{op.id}", *[f"parent=c{op.parent}"] * (op.parent is not None)]
            parts += _some(f"{channel}={value}" for channel, value in op.values)
        case ops.PutWrites():
            parts = [f"c{op.checkpoint}", f"task {op.task}"]
            parts += _some(f"{channel}={value}" for channel, value in op.writes)
        case ops.Get():
            parts = ["latest" if op.checkpoint is None else f"c{op.checkpoint}"]
        case ops.List():
            given = {
                "ns": "''" if op.ns == "" else None,
                "id": op.checkpoint and f"c{op.checkpoint}",
                "filter": dict(op.filter) or None,
                "before": op.before and f"c{op.before}",
                "limit": op.limit,
                "closed after": op.take,
            }
            parts = [f"{name}={value}" for name, value in given.items() if value is not None]
        case ops.DeltaHistory():
            parts = [f"c{op.checkpoint}", *op.channels]
        case ops.Prune():
            parts = [op.strategy]
        case ops.CopyThread():
            parts = [f"to={op.to}"]
        case ops.DeleteForRuns():
            parts = [op.run]
        case ops.Leftovers():
            return f"thawline looks for rows of thread {op.thread}"
        case ops.RunGraph(part="leave"):
            return f"a graph leaves a thread {op.state}"
        case ops.RunGraph():
            return f"a graph reads the {op.state} thread and runs it on"
    return f"{op.do}({', '.join(parts + place)})"


def spell_outcome(op: ops.Op, outcome: Outcome) -> str:
    if outcome.error:
        return f"raises {outcome.error}"
    if outcome.status in ("refused", "doubted"):
        return "is refused" if outcome.status == "refused" else "learns that it is superseded"
    if isinstance(op, ops.Get | ops.List):
        return f"returns {', '.join(_some(f'c{item.id}' for item in outcome.items)) or 'nothing'}"
    if isinstance(op, ops.Leftovers):
        return f"finds {'some in ' + ', '.join(outcome.remarks) if outcome.remarks else 'none'}"
    return "returns"


def _some(parts: Iterable[str]) -> list[str]:
    listed = list(parts)
    more = len(listed) - _SHOWN_MAX
    return listed[:_SHOWN_MAX] + [f"and {more} more"] * (more > 0)
