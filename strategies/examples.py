"""Makes up values that satisfy a JSON Schema, as plain as the schema allows."""

import random
import re
from collections.abc import Iterator
from functools import reduce

from thawline.models.values import Json

PLAIN_TEXT = "example"

_DEPTH_MAX = 8
_CHOICES_MAX = 12
_QUOTED = re.compile(r"""(?<!\w)['"`]([\w-]+)['"`]""")
_PLAIN = {"integer": 1, "number": 1.0, "boolean": True, "null": None}
# JSON Schema leaves a format unchecked, and pydantic does not.
_FORMATS = {
    "date": "2026-01-02",
    "date-time": "2026-01-02T12:00:00Z",
    "time": "12:00:00",
    "duration": "PT1H",
    "email": "someone@example.com",
    "ipv4": "192.0.2.1",
    "ipvanyaddress": "192.0.2.1",
    "ipv6": "2001:db8::1",
    **dict.fromkeys(("uri", "url"), "https://example.com/"),
    **dict.fromkeys(("uuid", "uuid4"), "00000000-0000-4000-8000-000000000001"),
}


def arguments_for(schema: Json) -> Json:
    """If nothing fits, they are only of the right types, and the tool is found untested."""
    return example_of({"type": "object", **schema})


def example_of(schema: Json) -> Json:
    return _value(schema, _definitions(schema), _DEPTH_MAX)


def variations(schema: Json) -> list[Json]:
    """The plainest arguments, with one enum or boolean changed at a time."""
    found = _varied({"type": "object", **schema}, arguments_for(schema), _definitions(schema), 4)
    return [one for one in found if _fits(one, schema)]


def _definitions(schema: Json) -> Json:
    return {name: schema[name] for name in ("$defs", "definitions") if name in schema}


def _varied(schema: Json, value: Json, definitions: Json, depth: int) -> Iterator[Json]:
    schema = _resolved(schema, definitions)
    if depth == 0:
        return
    if choices := schema.get("enum") or [True, False] * (schema.get("type") == "boolean"):
        yield from (choice for choice in choices[:_CHOICES_MAX] if choice != value)
    elif (
        value == PLAIN_TEXT and schema.get("type") == "string"
    ):  # Such as a grade that is described as "'yes' or 'no'".
        yield from list(dict.fromkeys(_QUOTED.findall(schema.get("description", ""))))[
            :_CHOICES_MAX
        ]
    elif alternatives := schema.get("anyOf") or schema.get("oneOf"):
        yield from _varied(alternatives[0], value, definitions, depth - 1)
        for other in (_resolved(one, definitions) for one in alternatives[1:_CHOICES_MAX]):
            if "const" in other or other.get("properties"):  # A union of actions.
                yield _value(other, definitions, _DEPTH_MAX)
    elif isinstance(value, dict):
        for name, part in schema.get("properties", {}).items():
            now = value.get(name, _resolved(part, definitions).get("default"))
            yield from (value | {name: one} for one in _varied(part, now, definitions, depth - 1))
    elif isinstance(value, list) and len(value) == 1:
        yield from ([one] for one in _varied(schema.get("items"), value[0], definitions, depth - 1))


def _resolved(schema: Json, definitions: Json) -> Json:
    if not isinstance(schema, dict):
        return {}
    if not (reference := schema.get("$ref", "")).startswith("#/"):
        return schema
    return reduce(lambda part, key: part.get(key, {}), reference[2:].split("/"), definitions)


def _value(schema: Json, definitions: Json, depth: int) -> Json:
    schema = schema if isinstance(schema, dict) else {}
    if schema.get("$ref", "").startswith("#/") and depth > 0:
        return _value(_resolved(schema, definitions), definitions, depth - 1)
    whole, plain = schema | definitions, _plain(schema, definitions, depth)
    return plain if _fits(plain, whole) else _drawn(whole, plain)


def _plain(schema: Json, definitions: Json, depth: int) -> Json:
    def part(inner: Json) -> Json:
        return _value(inner, definitions, depth - 1)

    if "const" in schema or schema.get("enum"):
        return schema["const"] if "const" in schema else schema["enum"][0]
    if alternatives := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
        return part(alternatives[0]) if depth > 0 else None
    kind = schema.get("type")
    kind = kind[0] if isinstance(kind, list) else kind
    if kind == "object":
        properties = schema.get("properties", {})
        required = schema.get("required", ()) if depth > -_DEPTH_MAX else ()
        return {name: part(properties.get(name)) for name in required}
    if kind == "array":
        count = min(max(schema.get("minItems", 0), int(depth > 0)), schema.get("maxItems", 10**6))
        return list(map(part, schema.get("prefixItems") or [schema.get("items")] * count))
    return _PLAIN.get(str(kind), _FORMATS.get(schema.get("format"), PLAIN_TEXT))


def _fits(value: Json, schema: Json) -> bool:
    import jsonschema  # Late, like the next: most commands have no tool to call.
    import referencing

    try:
        # With an empty registry, a reference to another document is never fetched.
        validator = jsonschema.Draft202012Validator(schema, registry=referencing.Registry())
        return bool(validator.is_valid(value))
    except Exception:  # A provider's own dialect.
        return True


def _drawn(schema: Json, otherwise: Json) -> Json:
    import hypothesis
    from hypothesis.errors import HypothesisException
    from hypothesis_jsonschema import from_schema

    from thawline.strategies import seeding

    try:
        with seeding.without_local_constants():
            return hypothesis.find(
                from_schema(schema, codec="ascii", allow_x00=False),
                lambda value: value not in (None, "", [], {}),
                settings=seeding.settings(max_examples=200),
                random=random.Random(0),
            )
    except (HypothesisException, ValueError, RecursionError):
        return otherwise
