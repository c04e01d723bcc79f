"""A scripted stand-in for chat models. Its reply depends on the conversation alone."""

import copy
import itertools
from collections.abc import Iterator, Sequence
from functools import wraps
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_tool

from thawline.fuzz.errors import UsageError
from thawline.fuzz.protocol.control import Begin
from thawline.fuzz.worker.calls import gated_call, reports
from thawline.fuzz.worker.gates import tools
from thawline.fuzz.worker.importing import cut_short, is_installed
from thawline.fuzz.worker.to_json import nearest_json
from thawline.models.tools import Bound, ToolsOffered
from thawline.models.values import Json

_TOOL_CALLS_MAX = 3
_FAKE_REPLIES_MAX = 100
_LANGCHAINS_FAKES = "langchain_core.language_models.fake_chat_models"

_recorded: list[AIMessage] = []
_scripts: dict[int, tuple[object, list[Any]]] = {}
_replaced: set[type] = set()
_conversation: Json = None
_lists_tools = False


def install(replies: Sequence[Json]) -> None:
    """A provider's model is replaced when first called; with `replies`, the app's own is too."""
    _recorded[:] = map(_message, replies)
    for name in ("generate", "agenerate", "stream", "astream"):
        setattr(BaseChatModel, name, _replacing_first(getattr(BaseChatModel, name)))


def begin_run(begin: Begin) -> None:
    global _conversation, _lists_tools
    _conversation, _lists_tools = begin.setup.conversation, begin.lists_tools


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
    is_forced = _is_forced(options.get("tool_choice"))
    if script := _recorded or _own_script(model):
        reply = script[said] if said < len(script) else _after_the_script(script)
        reply = AIMessage(reply) if isinstance(reply, str) else reply.model_copy(deep=True)
    else:
        reply = _improvise(messages, _bound(options), is_forced)
    if _lists_tools and gated_call():
        chosen = next((call["name"] for call in getattr(reply, "tool_calls", ())), None)
        reports.append(ToolsOffered(_bound(options), is_forced, bool(script), chosen))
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


def _is_forced(choice: Any) -> bool:
    return (choice.get("type") if isinstance(choice, dict) else choice) not in (
        None,
        "auto",
        "none",
    )


def _bound(options: dict[str, Any]) -> tuple[Bound, ...]:
    """Without a provider's built-in tools, which the provider itself runs."""
    functions = (convert_to_openai_tool(one).get("function") for one in options.get("tools") or ())
    return tuple(
        Bound(
            one["name"],
            nearest_json(one.get("parameters", {})),
            one["name"] in tools.names,
            one.get("description") or "",
        )
        for one in functions
        if one
    )


def _improvise(messages: list[BaseMessage], bound: tuple[Bound, ...], is_forced: bool) -> AIMessage:
    """Make each call of the run's conversation once per turn, where its tool is bound."""
    turn = itertools.takewhile(lambda m: not isinstance(m, HumanMessage), reversed(messages))
    said = [message for message in turn if isinstance(message, AIMessage)]
    if _conversation is None:  # Every stored case of format 1 relies on exactly this.
        calls = list(map(_simple_call, bound[-_TOOL_CALLS_MAX:]))
        remaining = calls[len(said) :]
    else:
        calls = [call for call in _conversation if any(call["name"] == one.name for one in bound)]
        made = {call["name"] for message in said for call in message.tool_calls}
        remaining = [call for call in calls if call["name"] not in made]
    if bound and is_forced:
        remaining += [call for call in calls if call["name"] == bound[-1].name]
        remaining.append(_simple_call(bound[-1]))
    if not remaining:
        return AIMessage("Done.")
    return AIMessage("", tool_calls=[copy.deepcopy(remaining[0]) | {"id": None}])


def _simple_call(tool: Bound) -> Json:
    return {"name": tool.name, "args": _example(tool.schema) or {}}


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
            f' "args": {{...}}}}]}}, not {cut_short(str(reply), 60)}'
        ) from None
