"""A scripted stand-in for chat models. Its reply depends on the conversation alone."""

import copy
import itertools
import json
from collections.abc import Iterator, Sequence
from functools import wraps
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.errors import GraphRecursionError

from thawline.fuzz.errors import UsageError
from thawline.fuzz.protocol.control import Begin
from thawline.fuzz.worker.calls import gated_call, reports
from thawline.fuzz.worker.gates import tools
from thawline.fuzz.worker.importing import cut_short, is_installed
from thawline.fuzz.worker.loading import structured
from thawline.fuzz.worker.places import current_node
from thawline.fuzz.worker.to_json import nearest_json
from thawline.models.tools import LOOPS, Bound, ToolsOffered, ending_tool
from thawline.models.values import Json
from thawline.strategies.examples import arguments_for

_TOOL_CALLS_MAX = 3
_FAKE_REPLIES_MAX = 100
_MODEL_CALLS_MAX = 60
_LANGCHAINS_FAKES = "langchain_core.language_models.fake_chat_models"

_recorded: list[AIMessage] = []
_addressed: dict[str, list[Json]] = {}
"""By the name of a node or of a schema."""
_scripts: dict[int, tuple[object, list[Any]]] = {}
_replaced: set[type] = set()
_conversation: Json = None
_lists_tools = False


def install(replies: Sequence[Json]) -> None:
    """A provider's model is replaced when first called; with `replies`, the app's own is too."""
    set_replies(replies)
    for name in ("generate", "agenerate", "stream", "astream"):
        setattr(BaseChatModel, name, _replacing_first(getattr(BaseChatModel, name)))


def set_replies(replies: Sequence[Json]) -> None:
    addressed = [one for one in replies if isinstance(one, dict) and "for" in one]
    _recorded[:] = (as_message(one) for one in replies if one not in addressed)
    _addressed.update({one["for"]: one["replies"] for one in addressed})


def begin_run(begin: Begin) -> None:
    global _conversation, _lists_tools
    _conversation, _lists_tools = begin.setup.conversation, begin.lists_tools


def _replacing_first(method: Any) -> Any:
    @wraps(method)
    def replacing(model: BaseChatModel, *args: Any, **kwargs: Any) -> Any:
        owner = next(kind for kind in type(model).__mro__ if "_generate" in vars(kind))
        if _recorded or _addressed or is_installed(owner.__module__):
            stand_in_for(type(model))
        if type(model) in _replaced and (wanted := kwargs.get("ls_structured_output_format")):
            kwargs[structured.OPTION] = wanted  # LangChain does not pass the original on.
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
    _refuse_to_loop()
    reply, offered = reply_to(messages, options, current_node(), _conversation, _own_script(model))
    if _lists_tools and gated_call():
        reports.append(offered)
    return ChatResult(generations=[ChatGeneration(message=reply)])


def reply_to(
    messages: list[BaseMessage],
    options: dict[str, Any],
    place: tuple[str, int],
    conversation: Json,
    own_script: list[Any],
) -> tuple[AIMessage, ToolsOffered]:
    """`place` is the node and the step in which the model is called."""
    said = sum(isinstance(message, AIMessage) for message in messages)
    bound, is_forced = _bound(options), _is_forced(options.get("tool_choice"))
    schema, (node, step) = structured.wanted_schema(options), place
    # A lone schema that must be called is a structured reply in the form of a tool call.
    as_tool = bound[0] if is_forced and len(bound) == 1 and not bound[0].has_body else None
    asked = schema or as_tool
    if script := _script_for(node, asked) or _recorded or own_script:
        reply = script[said] if said < len(script) else _after_the_script(script, asked)
        reply = AIMessage(reply) if isinstance(reply, str) else reply.model_copy(deep=True)
    else:
        reply = _improvise(messages, bound, is_forced, schema, step, conversation)
        if options.get("parallel_tool_calls") is False:
            del reply.tool_calls[1:]
    if asked:
        reply = structured.as_asked(reply, asked, options, as_tool=schema is None)
    calls = getattr(reply, "tool_calls", ())
    for index, call in enumerate(calls):
        call["id"] = call.get("id") or f"call-{said}-{index}"
    return reply, ToolsOffered(
        tools=() if as_tool else bound,
        is_forced=is_forced,
        is_scripted=bool(script),
        chosen=None if as_tool or not calls else calls[0]["name"],
        reply=asked if as_tool or not calls else None,
        step=step,
        addressed=asked.name if asked and asked.name in _addressed else node,
    )


def _refuse_to_loop() -> None:
    """LangGraph's own limit may be thousands of steps."""
    if _lists_tools and (call := gated_call()) and not _recorded:
        call.model_calls += 1
        if call.model_calls > _MODEL_CALLS_MAX:
            raise GraphRecursionError(LOOPS)


def _script_for(node: str, schema: Bound | None) -> list[AIMessage]:
    if schema and schema.name in _addressed:
        return [AIMessage(json.dumps(one)) for one in _addressed[schema.name]]
    return list(map(as_message, _addressed.get(node, ())))


async def _agenerate(model: Any, *args: Any, **options: Any) -> ChatResult:
    return _generate(model, *args, **options)


def _after_the_script(script: list[Any], schema: Bound | None) -> Any:
    return "Done." if getattr(script[-1], "tool_calls", None) and not schema else script[-1]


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
    kind = choice.get("type", "function") if isinstance(choice, dict) else choice
    return kind not in (None, False, "auto", "none")


def _bound(options: dict[str, Any]) -> tuple[Bound, ...]:
    """Without a provider's built-in tools, which the provider itself runs."""
    return tuple(
        Bound(
            one["name"],
            nearest_json(one.get("parameters") or {}),
            one["name"] in tools.names,
            one.get("description") or "",
        )
        for given in options.get("tools") or ()
        for one in _functions_in(given)
    )


def _functions_in(tool: Any) -> list[dict[str, Any]]:
    if isinstance(tool, dict) and tool.get("function_declarations"):  # Gemini's own form.
        return list(map(structured.from_gemini, tool["function_declarations"]))
    if isinstance(tool, dict) and not tool.keys() & {
        "function",
        "input_schema",
        "parameters",
        "toolSpec",
        "title",
    }:
        return []
    return list(filter(None, [convert_to_openai_tool(tool).get("function")]))


def _improvise(
    messages: list[BaseMessage],
    bound: tuple[Bound, ...],
    is_forced: bool,
    schema: Bound | None,
    step: int,
    conversation: Json,
) -> AIMessage:
    """Make each call of the run's conversation once per turn, where its tool is bound."""
    turn = itertools.takewhile(lambda m: not isinstance(m, HumanMessage), reversed(messages))
    said = [message for message in turn if isinstance(message, AIMessage)]
    planned = [call for call in conversation or () if step <= call.get("until", step)]

    def planned_or_plain(tool: Bound) -> Json:
        found = (call for call in planned if call["name"] == tool.name)
        return next(found, None) or {"name": tool.name, "args": arguments_for(tool.schema)}

    if conversation is None:  # Every stored case of format 1 relies on exactly this.
        calls = list(map(_simple_call, bound[-_TOOL_CALLS_MAX:]))
        remaining = calls[len(said) :] + calls[-1:] * is_forced
    else:
        made = {call["name"] for message in said for call in message.tool_calls}
        remaining = [call for call in planned if call["name"] in {one.name for one in bound} - made]
        remaining += [planned_or_plain(ending_tool(bound))] if bound and is_forced else []
    if not remaining:
        return AIMessage(json.dumps(planned_or_plain(schema)["args"]) if schema else "Done.")
    now = [remaining[0], *itertools.takewhile(lambda call: call.get("parallel"), remaining[1:])]
    made_now = [
        {"name": call["name"], "args": copy.deepcopy(call["args"]), "id": None} for call in now
    ]
    return AIMessage("", tool_calls=made_now)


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


def as_message(reply: Json) -> AIMessage:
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
