"""Structured output: which schema a model call asks for, and the reply that its parser expects."""

import json
from typing import Any

from langchain_core.messages import AIMessage
from langchain_core.utils.function_calling import convert_to_json_schema
from pydantic import BaseModel

from thawline.fuzz.worker.to_json import nearest_json
from thawline.models.tools import Bound

OPTION = "thawline_structured_output"

# Where OpenAI, Anthropic, Gemini and Ollama take a schema. Some wrap it in further objects.
_OPTIONS = (
    *("response_format", "text", "output_config", "output_format", "format"),
    *("response_json_schema", "response_schema"),
)
_WRAPPERS = ("format", "json_schema", "schema")


def wanted_schema(options: dict[str, Any]) -> Bound | None:
    """Of a reply that is to come as JSON text."""
    given = options.get(OPTION) or {}
    if given.get("schema") and not options.get("tools"):
        return _as_bound(given["schema"], "")
    for value in filter(None, map(options.get, _OPTIONS)):
        name = ""
        while isinstance(value, dict) and "properties" not in value:
            name = value.get("name", name)
            value = next(filter(None, map(value.get, _WRAPPERS)), None)
        if isinstance(value, dict | type):
            return _as_bound(value, name)
    return None


def _as_bound(given: Any, name: str) -> Bound:
    if isinstance(given, type) and issubclass(given, BaseModel):
        schema = given.model_json_schema()
    elif isinstance(given, dict) and "properties" in given:
        schema = given
    else:
        schema = convert_to_json_schema(given)
    return Bound(name or schema.get("title", "reply"), nearest_json(schema), False, "")


def as_asked(reply: AIMessage, schema: Bound, options: dict[str, Any], as_tool: bool) -> AIMessage:
    """A scripted reply may be JSON text or a call of the schema, whichever the method wants."""
    calls = [call for call in reply.tool_calls if call["name"] == schema.name]
    if reply.tool_calls and (as_tool or not calls):
        return reply
    try:
        value = calls[0]["args"] if calls else json.loads(reply.text)
    except ValueError:  # The app's own parser will say so.
        return reply
    if as_tool:
        return AIMessage("", tool_calls=[{"name": schema.name, "args": value, "id": None}])
    # OpenAI's client parses a reply itself, if it is given a class.
    is_parsed = isinstance(options.get("response_format"), type)
    return AIMessage(json.dumps(value), additional_kwargs={"parsed": value} if is_parsed else {})


def from_gemini(declaration: Any) -> Any:
    """Its schemas spell types in capitals, and have a null for each keyword that is not used."""
    if isinstance(declaration, list):
        return list(map(from_gemini, declaration))
    if not isinstance(declaration, dict):
        return declaration
    return {
        {"any_of": "anyOf"}.get(key, key): str(getattr(value, "value", value)).lower()
        if key == "type" and isinstance(value, str)
        else from_gemini(value)
        for key, value in declaration.items()
        if value is not None
    }
