"""Messages as bytes: a length, then one JSON object with a `version`, a `type` and named fields."""

import dataclasses
import json
from functools import cache
from pathlib import PurePath
from typing import IO, Annotated, Any, Generic, TypeVar, get_args

from pydantic import GetCoreSchemaHandler, TypeAdapter
from pydantic_core import CoreSchema, core_schema

from thawline.fuzz.errors import InternalError
from thawline.models.values import Json

VERSION = 1
HEADER_BYTES = 4
"""The length is big-endian."""

Message = TypeVar("Message")


class ByType:
    """Annotates a union of dataclasses, whose members the field `type` tells apart."""

    @classmethod
    def __get_pydantic_core_schema__(cls, union: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        members = {member.__name__: handler.generate_schema(member) for member in get_args(union)}
        return core_schema.tagged_union_schema(members, "type")


class Codec(Generic[Message]):
    """Writes and reads the members of one union of dataclasses."""

    def __init__(self, union: Any) -> None:
        self._reader: TypeAdapter[Message] = TypeAdapter(Annotated[union, ByType])

    def encode(self, message: Message) -> bytes:
        text = _ENCODER.encode({"version": VERSION, **_as_json(message)})
        return len(text).to_bytes(HEADER_BYTES) + text.encode("ascii")

    def decode(self, body: bytes) -> Message:
        """`body` is what follows the length."""
        document = json.loads(body)
        if (version := document.get("version")) != VERSION:
            raise InternalError(f"the other process speaks version {version}, not {VERSION}")
        return self._reader.validate_python(document)

    def read(self, stream: IO[bytes]) -> Message | None:
        """None once the other process has gone."""
        length = int.from_bytes(stream.read(HEADER_BYTES))
        body = stream.read(length)
        return self.decode(body) if body and len(body) == length else None


def _as_json(value: Any) -> Json:
    if isinstance(value, set | frozenset):
        return sorted(value)
    if isinstance(value, PurePath):
        return str(value)
    kind: type = type(value)
    return {"type": kind.__name__} | {name: getattr(value, name) for name in _field_names(kind)}


@cache
def _field_names(kind: type) -> list[str]:
    return [field.name for field in dataclasses.fields(kind)]


_ENCODER = json.JSONEncoder(default=_as_json, allow_nan=False, separators=(",", ":"))
