"""Carries an app's objects from one worker to another, as text that the driver never reads."""

import base64
import inspect
from typing import Any

from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

# It reads only what a worker of the same app wrote, so it may rebuild any of the app's classes.
# An old serializer has no such option, and rebuilds every class.
_AS_IN_A_CHECKPOINT = (
    JsonPlusSerializer(allowed_msgpack_modules=True)
    if "allowed_msgpack_modules" in inspect.signature(JsonPlusSerializer).parameters
    else JsonPlusSerializer()
)


def pack(value: Any, serde: SerializerProtocol = _AS_IN_A_CHECKPOINT) -> str:
    kind, content = serde.dumps_typed(value)
    return f"{kind}:{base64.b64encode(content).decode()}"


def unpack(text: str, serde: SerializerProtocol = _AS_IN_A_CHECKPOINT) -> Any:
    kind, _, content = text.rpartition(":")
    return serde.loads_typed((kind, base64.b64decode(content)))
