"""Makes each call of a saver a gate, and reports the checkpoints that it loads and saves."""

import inspect
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import wraps
from typing import Any

from thawline.fuzz.protocol.graph import PutSeen, RootLoaded
from thawline.fuzz.worker.calls import (
    Hold,
    LiveCall,
    agate,
    gate,
    gated_call,
    reports,
)
from thawline.fuzz.worker.determinism.owners import own_call
from thawline.fuzz.worker.gates import saved_values
from thawline.fuzz.worker.gates.statements import enclosing
from thawline.models.gates import CHECKPOINTS, Gate
from thawline.models.history import Checkpoint, Strayed

# Any other method, such as `list`, still meets the gates of its SQL.
_WRITES = ("put", "put_writes", "delete_thread")
_METHODS = ("get_tuple", "get_delta_channel_history", *_WRITES)
_TASK_ID = re.compile(r":[^|]*")
BLANK_STEP = -2
"""That of a thread with no input yet. `exit` durability stores one, to hang delta writes on."""

_gated_classes: set[type] = set()


def install(saver_class: type) -> None:
    """Gates the class, not an instance: LangGraph may copy a saver, and an app may make its own."""
    if saver_class in _gated_classes:
        return
    _gated_classes.add(saver_class)
    for method in _METHODS:
        for name in (method, f"a{method}"):
            if original := getattr(saver_class, name, None):
                setattr(saver_class, name, _gated(method, original))


def path_of(namespace: str) -> str:
    """A namespace without its task ids."""
    return _TASK_ID.sub("", namespace).replace("|", "/")


def describe(config: Any, checkpoint: Any, metadata: Any) -> Checkpoint:
    """`config` is the parent's."""
    configurable = config["configurable"]
    parent = configurable.get("checkpoint_id")
    return Checkpoint(
        configurable.get("checkpoint_ns", ""),
        str(checkpoint["id"]),
        str(parent) if parent and parent != checkpoint["id"] else None,
        metadata.get("step", -1),
        frozenset(checkpoint["channel_values"]),
    )


class _SaverCall:
    """The gate and the reports of one call of a saver's method."""

    def __init__(self, call: LiveCall, method: str, arguments: Mapping[str, Any]) -> None:
        self._call = call
        self._method = method
        self._arguments = arguments
        self._saving: Checkpoint | None = None
        configurable = (arguments.get("config") or {}).get("configurable", {})
        self._namespace = configurable.get("checkpoint_ns", "")
        self._on_thread = str(configurable.get("thread_id")) == call.thread_id
        if configurable.get("thread_id") == call.other_thread_id and call.went_on:
            reports.append(Strayed(call.id))

    def gate(self) -> Gate:
        task, step = path_of(self._namespace), None
        if self._method == "put_writes":
            task, step = self._call.place_of(self._arguments.get("task_id", ""))
        elif self._method == "put":
            step = self._arguments["metadata"].get("step")
        return Gate("saver", self._method, CHECKPOINTS, self._method in _WRITES, task, step)

    @contextmanager
    def running(self, hold: Hold | None) -> Iterator[None]:
        assert hold is not None
        if self._method == "put" and self._on_thread:
            given = self._arguments
            self._saving = describe(given["config"], given["checkpoint"], given["metadata"])
            changed = saved_values.held(given["checkpoint"], given.get("new_versions") or {})
            source = given["metadata"].get("source", "")
            reports.append(PutSeen(self._call.id, self._saving, False, changed, source))
        token = enclosing.set(hold.gate)
        try:
            yield
        finally:
            enclosing.reset(token)
        if hold.error_after:
            raise hold.error_after

    def returned(self, result: Any) -> Any:
        if self._saving and all(session.status() != "open" for session in self._call.sessions):
            reports.append(PutSeen(self._call.id, self._saving, is_done=True))
        if self._method == "put_writes" and self._on_thread and not self._namespace:
            saved_values.report_writes(self._call, self._arguments)
        if self._method == "get_tuple" and self._on_thread and not self._namespace:
            step = result.metadata.get("step", -1) if result else BLANK_STEP
            checkpoint = None if step == BLANK_STEP else result.checkpoint["id"]
            reports.append(RootLoaded(self._call.id, checkpoint, step))
        return result


def _gated(method: str, original: Any) -> Any:
    names = {
        "put": ("config", "checkpoint", "metadata", "new_versions"),
        "put_writes": ("config", "writes", "task_id"),
        "delete_thread": (),
    }.get(method, ("config",))

    def begin(args: Any, kwargs: Any) -> _SaverCall | None:
        call = gated_call()
        if call is None or enclosing.get():  # One saver method may call another.
            return None
        return _SaverCall(call, method, dict(zip(names, args, strict=False), **kwargs))

    def noted(result: Any) -> Any:
        if method == "get_tuple" and result and (call := own_call()):
            saved_values.report_read(call, result)
        return result

    @wraps(original)
    def gated(saver: Any, *args: Any, **kwargs: Any) -> Any:
        if (saver_call := begin(args, kwargs)) is None:
            return noted(original(saver, *args, **kwargs))
        with saver_call.running(gate(saver_call.gate())):
            return saver_call.returned(noted(original(saver, *args, **kwargs)))

    @wraps(original)
    async def agated(saver: Any, *args: Any, **kwargs: Any) -> Any:
        if (saver_call := begin(args, kwargs)) is None:
            return noted(await original(saver, *args, **kwargs))
        with saver_call.running(await agate(saver_call.gate())):
            return saver_call.returned(noted(await original(saver, *args, **kwargs)))

    return agated if inspect.iscoroutinefunction(original) else gated
