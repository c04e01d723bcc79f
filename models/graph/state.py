"""How writes change a graph's state."""

from collections.abc import Iterable, Mapping

from thawline.models.graph.spec import Channel, State


def empty_state(channels: Mapping[str, Channel]) -> State:
    """A reducer starts from an empty list; other keys are absent until they are written."""
    return {key: [] for key, kind in channels.items() if kind in (Channel.REDUCER, Channel.DELTA)}


def apply_writes(channels: Mapping[str, Channel], state: State, writes: Iterable[State]) -> State:
    """The state after one superstep's writes, in order. Keys that the graph lacks are ignored."""
    state = dict(state)
    replaced: set[str] = set()
    for write in writes:
        for key, value in write.items():
            if channels.get(key) is Channel.LAST_VALUE:
                if key in replaced:
                    raise ValueError(f"two tasks of one superstep write the last value {key!r}")
                replaced.add(key)
                state[key] = value
            elif key in channels and value:
                state[key] = [*state.get(key, ()), *value]
    return state
