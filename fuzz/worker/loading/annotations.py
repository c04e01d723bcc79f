"""Makes up an app's input, its context and an effect's result from their declared types."""

import dataclasses
from typing import Any, get_args, get_origin

from pydantic import BaseModel, TypeAdapter
from typing_extensions import get_type_hints, is_typeddict

from thawline.models.values import Json
from thawline.strategies.examples import example_of

MESSAGES = "messages"


def example_for(annotation: Any, depth: int = 4) -> Json:
    try:
        return example_of(TypeAdapter(annotation).json_schema())
    except Exception:  # Such as a `typing.TypedDict`, which pydantic refuses before Python 3.12.
        if not depth:
            return None
    if is_typeddict(annotation):
        hints = _hints(annotation)
        return {
            name: example_for(hints[name], depth - 1)
            for name in hints
            if name in annotation.__required_keys__
        }
    parts = [part for part in get_args(annotation) if part is not type(None)]
    inner = example_for(parts[0], depth - 1) if parts else None
    return {list: [inner], dict: {}}.get(get_origin(annotation), inner)


def result_for(function: Any) -> Any:
    """None if it declares no type, or one that cannot be made."""
    annotation = _hints(function).get("return", Any)
    if annotation in (Any, type(None)):
        return None
    example = example_for(annotation)
    try:
        return TypeAdapter(annotation).validate_python(example)
    except Exception:
        return example


def inputs_for(graph: Any) -> tuple[Json, dict[str, Json]]:
    """The least that the graph needs, and a value for each further key that it may ask for."""
    if (builder := getattr(graph, "builder", None)) is None:  # An `@entrypoint`.
        declared = getattr(graph.channels.get("__start__"), "typ", Any)
        return {} if declared is Any else example_for(declared), {}
    schema = builder.input_schema
    values = {name: example_for(hint) for name, hint in _hints(schema).items() if name != MESSAGES}
    if MESSAGES in _hints(schema):
        values[MESSAGES] = [{"role": "user", "content": "Hello."}]
    # A state's keys are mostly results, and a `TypedDict` does not say which.
    needed = [] if is_typeddict(schema) and schema is builder.state_schema else _required(schema)
    if MESSAGES in values and is_typeddict(schema):
        needed = []
    return {name: one for name, one in values.items() if name in (MESSAGES, *needed)}, values


def context_for(graph: Any) -> Json:
    """Only what has no default. None if the graph declares no context."""
    if (schema := getattr(graph, "context_schema", None)) is None:
        return None
    hints = _hints(schema)
    context = {name: example_for(hints[name]) for name in _required(schema) if name in hints}
    return context | ({"thread_id": "{thread_id}"} if "thread_id" in hints else {})


def _hints(owner: Any) -> dict[str, Any]:
    if isinstance(owner, type) and issubclass(owner, BaseModel):
        return {name: one.annotation for name, one in owner.model_fields.items()}
    try:
        return get_type_hints(owner)
    except Exception:  # A name that is imported only for a type checker.
        return {}


def _required(schema: Any) -> list[str]:
    if isinstance(schema, type) and issubclass(schema, BaseModel):
        return [name for name, one in schema.model_fields.items() if one.is_required()]
    if dataclasses.is_dataclass(schema):
        missing = dataclasses.MISSING
        return [
            f.name
            for f in dataclasses.fields(schema)
            if f.default is missing and f.default_factory is missing
        ]
    return sorted(getattr(schema, "__required_keys__", ()))
