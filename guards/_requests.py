"""Makes calls that bear one request id into one request.

The id goes, hashed, into the metadata of each checkpoint that the call writes. So it needs no
table, and is stored if and only if the input is.
"""

import json
from typing import Any, TypedDict

from langgraph.checkpoint.base import CheckpointTuple
from langgraph.errors import GraphInterrupt
from langgraph.graph import START, StateGraph
from langgraph.types import Command, StateSnapshot

from thawline.guards._call import Call, with_configurable
from thawline.guards._fingerprints import digest, fingerprint
from thawline.guards._modes import Mode
from thawline.guards._questions import graph_input
from thawline.guards._records import read_tip
from thawline.guards._refusals import NotAccepted, ResultUnavailable
from thawline.guards._standing import Standing, standing_of

_REQUEST = "thawline_request"
_REQUEST_INPUT = "thawline_request_input"

_OUTPUT_OPTIONS = ("stream_mode", "subgraphs", "version", "output_keys")


def request_hash(call: Call) -> str | None:
    return call.request_id and digest(json.dumps([call.thread_id, call.request_id]))


def record_request(call: Call) -> None:
    if call.request_id:
        stamp = {_REQUEST: request_hash(call), _REQUEST_INPUT: call.input_hash}
        call.config = {**call.config, "metadata": {**call.config.get("metadata", {}), **stamp}}


async def recognise_request(mode: Mode, call: Call) -> None:
    """Turn a repeat into a continue if its request was cut short, and otherwise into a replay."""
    if not call.request_id:
        return
    call.input_hash = fingerprint(graph_input(call.input))
    written: list[CheckpointTuple] = await mode.collect(
        call.graph.checkpointer,
        "list",
        with_configurable({}, thread_id=call.thread_id, checkpoint_ns=""),
        filter={_REQUEST: request_hash(call)},
    )
    if not written:
        return
    last = max(written, key=lambda saved: saved.metadata.get("step", -1))
    if last.metadata.get(_REQUEST_INPUT) != call.input_hash:
        raise NotAccepted(f"request id {call.request_id!r} was used before, for another input")
    tip = await read_tip(mode, call)
    is_latest = tip is not None and tip.metadata.get(_REQUEST) == request_hash(call)
    standing = await standing_of(mode, call, tip if is_latest else last)
    if is_latest and standing.can_carry_on:
        call.input, call.config = None, call.tip_config
        return
    is_overtaken = not is_latest and standing is not Standing.FINISHED
    if is_overtaken and (await standing_of(mode, call, tip)).can_carry_on:
        # With no question in it, that half-done state would be taken for a result.
        raise ResultUnavailable(
            f"request {call.request_id!r} was served, and a later call has left its work half done:"
            f" continue thread {call.thread_id!r}"
        )
    # A question or a half-done state of the past would mislead, so the present takes its place.
    config = last.config if standing is Standing.FINISHED else call.tip_config
    _replay(call, await mode.call(call.graph, "get_state", config))


def _replay(call: Call, snapshot: StateSnapshot) -> None:
    """Swap in a graph that only gives `snapshot`, in whatever form was asked for."""
    outputs = call.graph.output_channels
    schema: Any = object
    values = snapshot.values
    if not isinstance(outputs, str):
        names = dict.fromkeys(call.graph.stream_channels_list, Any)
        typed_dict: Any = TypedDict
        schema = typed_dict("State", names, total=False)
        call.options.setdefault("output_keys", [name for name in outputs if name in names])

    def reply(state: Any) -> Any:
        if snapshot.interrupts:
            raise GraphInterrupt(snapshot.interrupts)
        # Returned as it is, a reply of None would be taken for no update.
        return Command(update=[("__root__", values)]) if isinstance(outputs, str) else None

    builder = StateGraph(schema).add_node("replay", reply).add_edge(START, "replay")
    stand_in = builder.compile(checkpointer=False, name=call.graph.get_name())
    stand_in.stream_mode = call.graph.stream_mode
    call.graph, call.is_replay, call.config = stand_in, True, call.tip_config
    call.input = {} if values is None else values
    call.options = {name: call.options[name] for name in _OUTPUT_OPTIONS if name in call.options}
