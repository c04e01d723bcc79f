"""A scripted stand-in for chat models. Its reply depends on the conversation alone."""

import itertools
from collections.abc import Iterator, Sequence
from functools import wraps
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_tool

from thawline.fuzz.errors import UsageError
from thawline.fuzz.targets.importing import is_installed
from thawline.models.values import Json

_TOOL_CALLS_MAX = 3
_FAKE_REPLIES_MAX = 100
_LANGCHAINS_FAKES = "langchain_core.language_models.fake_chat_models"

_recorded: list[AIMessage] = []
_scripts: dict[int, tuple[object, list[Any]]] = {}
_replaced: set[type] = set()


def install(replies: Sequence[Json]) -> None:
    """A provider's model is replaced when first called; with `replies`, the app's own is too."""
    _recorded[:] = map(_message, replies)
    for name in ("generate", "agenerate", "stream", "astream"):
        setattr(BaseChatModel, name, _replacing_first(getattr(BaseChatModel, name)))


def _replacing_first(method: Any) -> Any:
    @wraps(method)
    def replacing(model: BaseChatModel, *args: Any, **kwargs: Any) -> Any:
        owner = next(kind for kind in type(model).__mro__ if "_generate" in vars(kind))
        if _recorded or is_installed(owner.__module__):
            stand_in_for(type(model))
        return method(model, *args, **kwargs)

    return replacing


def stand_in_for(model_class: type[BaseChatModel]) -> None:
    if model_class not in _replaced:
        _replaced.add(model_class)
        # These four are what a chat model's author implements. The base ones mean "no streaming".
        hooks = {"_generate": _generate, "_agenerate": _agenerate}
        for name in ("_generate", "_agenerate", "_stream", "_astream"):
            setattr(model_class, name, hooks.get(name, getattr(BaseChatModel, name)))


def _generate(model: Any, messages: list[BaseMessage], *_: Any, **options: Any) -> ChatResult:
    said = sum(isinstance(message, AIMessage) for message in messages)
    if script := _recorded or _own_script(model):
        reply = script[said] if said < len(script) else _after_the_script(script)
        reply = AIMessage(reply) if isinstance(reply, str) else reply.model_copy(deep=True)
    else:
        reply = _improvise(messages, options)
    for index, call in enumerate(getattr(reply, "tool_calls", ())):
        call["id"] = call.get("id") or f"call-{said}-{index}"
    return ChatResult(generations=[ChatGeneration(message=reply)])


async def _agenerate(model: Any, *args: Any, **options: Any) -> ChatResult:
    return _generate(model, *args, **options)


def _after_the_script(script: list[Any]) -> Any:
    return "Done." if getattr(script[-1], "tool_calls", None) else script[-1]


def _own_script(model: Any) -> list[Any]:
    """LangChain's fakes count their calls, which no second worker or second run can follow."""
    if not any(kind.__module__ == _LANGCHAINS_FAKES for kind in type(model).__mro__):
        return []
    source = getattr(model, "messages", None)
    if not isinstance(source, Iterator):
        return list(getattr(model, "responses", ()))
    if id(source) not in _scripts:
        _scripts[id(source)] = source, list(itertools.islice(source, _FAKE_REPLIES_MAX))
    return _scripts[id(source)][1]


def _improvise(messages: list[BaseMessage], options: dict[str, Any]) -> AIMessage:
    """Call each of the last few bound tools once per turn, then stop."""
    tools = [convert_to_openai_tool(tool)["function"] for tool in options.get("tools") or ()]
    turn = itertools.takewhile(lambda m: not isinstance(m, HumanMessage), reversed(messages))
    made = sum(isinstance(message, AIMessage) for message in turn)
    remaining = tools[-_TOOL_CALLS_MAX:][made:]
    if not remaining and options.get("tool_choice") not in (None, "auto", "none"):
        remaining = tools[-1:]
    if not remaining:
        return AIMessage("Done.")
    schema = remaining[0].get("parameters", {})
    call = {"name": remaining[0]["name"], "args": _example(schema) or {}, "id": None}
    return AIMessage("", tool_calls=[call])


def _example(schema: Json) -> Json:
    if options := schema.get("enum"):
        return options[0]
    if alternatives := schema.get("anyOf") or schema.get("allOf"):
        return _example(alternatives[0])
    if schema.get("type") == "object":
        properties = schema.get("properties", {})
        return {name: _example(properties.get(name, {})) for name in schema.get("required", ())}
    if schema.get("type") == "array":
        return [_example(schema.get("items", {}))]
    return {"integer": 1, "number": 1.0, "boolean": True}.get(str(schema.get("type")), "example")


def _message(reply: Json) -> AIMessage:
    if isinstance(reply, str):
        return AIMessage(reply)
    try:
        calls = [{"id": None, "args": {}, **call} for call in reply.get("tool_calls") or ()]
        if "content" not in reply and not calls:
            raise ValueError
        return AIMessage(reply.get("content") or "", tool_calls=calls)
    except (AttributeError, TypeError, ValueError):
        raise UsageError(
            '--replies: each is a string or {"content": ..., "tool_calls": [{"name": ...,'
            f' "args": {{...}}}}]}}, not {str(reply)[:60]}'
        ) from None
