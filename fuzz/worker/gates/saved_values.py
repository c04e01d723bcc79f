"""Reports what goes into a saver and what comes out, for the checks that need no reference."""

from collections.abc import Mapping
from typing import Any

from thawline.fuzz.protocol.graph import WritesPut
from thawline.fuzz.worker.calls import LiveCall, reports
from thawline.fuzz.worker.loading import node_cache
from thawline.fuzz.worker.to_json import fingerprint
from thawline.models.history import Held, ReadBack

_LANGGRAPHS_OWN = ("__", "branch:", "join:")
_ROUTE = "branch:to:"
_SENDS = "__pregel_tasks"
_NO_RESULT = {"__error__", "__interrupt__"}


def held(checkpoint: Mapping[str, Any], versions: Mapping[str, Any]) -> tuple[Held, ...]:
    values = checkpoint["channel_values"]

    def digest(channel: str) -> int | None:
        # A JSON column may hand a large float back as an integer.
        return None if isinstance(values.get(channel, 0.0), float) else fingerprint(values[channel])

    return tuple(
        Held(channel, str(version), digest(channel))
        for channel, version in versions.items()
        if not channel.startswith(_LANGGRAPHS_OWN)
    )


def report_read(call: LiveCall, saved: Any) -> None:
    where, checkpoint = saved.config["configurable"], saved.checkpoint
    if str(where.get("thread_id")) == call.thread_id:
        values = held(checkpoint, checkpoint["channel_versions"])
        values = tuple(one for one in values if one.digest is not None)
        reports.append(ReadBack(where.get("checkpoint_ns", ""), str(checkpoint["id"]), values))


def report_writes(call: LiveCall, arguments: Mapping[str, Any]) -> None:
    writes, namespace = arguments["writes"], call.namespaces.get(arguments["task_id"])
    if namespace is None or any(channel in _NO_RESULT for channel, _ in writes):
        return
    keys = {
        channel
        for channel, value in writes
        if not (channel.startswith(_LANGGRAPHS_OWN) or (isinstance(value, list) and not value))
    }
    routes = {channel.removeprefix(_ROUTE) for channel, _ in writes if channel.startswith(_ROUTE)}
    routes |= {send.node for channel, send in writes if channel == _SENDS}
    if node_cache.is_in_use:  # A node whose result is cached never starts.
        routes.clear()
    checkpoint = str(arguments["config"]["configurable"]["checkpoint_id"])
    reports.append(WritesPut(call.id, namespace, checkpoint, (*sorted(keys),), (*sorted(routes),)))
