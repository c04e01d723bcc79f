"""Calls the user's handlers, and streams."""

import asyncio
import inspect
import uuid
from collections.abc import Callable, Mapping
from contextlib import aclosing, closing
from typing import Any

from thawline.fuzz.config.handlers import Handlers
from thawline.fuzz.errors import UsageError
from thawline.fuzz.protocol.graph import Streamed
from thawline.fuzz.worker.calls import agate, gate, gated_call, reports
from thawline.fuzz.worker.determinism.owners import own_call
from thawline.fuzz.worker.guard_adapters.base import Request
from thawline.fuzz.worker.importing import blamed_on, cut_short, import_object
from thawline.fuzz.worker.to_json import show
from thawline.models.gates import Gate

_ALWAYS = ("dsn", "graph", "checkpointer", "client")
_IN_A_CALL = (*_ALWAYS, "thread_id", "config", "context")
_OFFERED = {
    "invoke": (*_IN_A_CALL, "input", "request_id"),
    "resume": (*_IN_A_CALL, "answer", "question"),
    "proceed": _IN_A_CALL,
    "setup": _ALWAYS,
    "reset": _ALWAYS,
}
ROLES = tuple(_OFFERED)


class HandlerRefused(Exception):
    """The handler raised or returned what the user calls a refusal."""


class ServiceRefused(HandlerRefused):
    """A response of 4xx."""


class ServiceError(Exception):
    """A response of 5xx."""


class Opaque:
    """What a handler returned, which the model knows nothing about."""


def load_handlers(spec: str) -> Handlers:
    handlers = import_object(spec)
    if callable(handlers):
        with blamed_on(f"--handlers {spec}"):
            handlers = handlers()
    if not isinstance(handlers, Handlers):
        raise UsageError(f"--handlers {spec} is not a thawline.Handlers, nor does it return one")
    for role, offered in _OFFERED.items():
        if function := getattr(handlers, role):
            offered = tuple(name for name in offered if name != "client" or handlers.app)
            check_parameters(function, offered, f"the {role} handler")
    return handlers


def check_parameters(function: Any, offered: tuple[str, ...], what: str) -> None:
    if not callable(function):
        raise UsageError(f"{what} is not a function")
    for name, parameter in inspect.signature(function).parameters.items():
        collects = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        if name not in offered and parameter.default is parameter.empty and not collects:
            raise UsageError(f"{what} takes `{name}`; it may take {', '.join(offered)}")


def call_by_name(function: Callable[..., Any], offered: Mapping[str, Any]) -> Any:
    parameters = inspect.signature(function).parameters
    takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    return function(**{k: v for k, v in offered.items() if takes_all or k in parameters})


def is_async(function: Any) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)


def run(function: Callable[..., Any], offered: Mapping[str, Any]) -> Any:
    result = call_by_name(function, offered)
    if inspect.isawaitable(result) or inspect.isasyncgen(result):
        return asyncio.run(_finish(result))
    if not inspect.isgenerator(result):
        return result
    last = None
    with closing(result):
        for last in result:  # noqa: B007
            _announce_questions()
            gate(Gate("chunk"))
    return last


async def arun(function: Callable[..., Any], offered: Mapping[str, Any]) -> Any:
    if not is_async(function):  # As a web framework would, keep it off the loop.
        result = await asyncio.to_thread(
            run if inspect.isgeneratorfunction(function) else call_by_name, function, offered
        )
    else:
        result = call_by_name(function, offered)
    return await _finish(result)


async def _finish(result: Any) -> Any:
    if inspect.isawaitable(result):
        result = await result
    if not inspect.isasyncgen(result):
        return result
    last = None
    async with aclosing(result):
        async for last in result:  # noqa: B007
            _announce_questions()
            await agate(Gate("chunk"))
    return last


def _announce_questions() -> None:
    if (call := gated_call()) and call.asking:
        reports.append(Streamed(call.id, tuple(call.asking.values())))


class Handling:
    """The handlers, with what each may ask for."""

    def __init__(self, handlers: Handlers, offered: Mapping[str, Any]) -> None:
        self._handlers = handlers
        self._offered = offered

    def serves(self, request: Request) -> bool:
        return request.kind != "continue" or self._handlers.proceed is not None

    def call(self, request: Request) -> Opaque:
        for function, offered in self._invocations(request):
            try:
                self._check(run(function, offered))
            except self._handlers.refusals as refusal:
                raise HandlerRefused(type(refusal).__name__) from refusal
        return Opaque()

    async def acall(self, request: Request) -> Opaque:
        for function, offered in self._invocations(request):
            try:
                self._check(await arun(function, offered))
            except self._handlers.refusals as refusal:
                raise HandlerRefused(type(refusal).__name__) from refusal
        return Opaque()

    def _invocations(self, request: Request) -> list[tuple[Any, dict[str, Any]]]:
        offered = {
            **self._offered,
            "thread_id": request.config["configurable"]["thread_id"],
            "config": request.config,
            "context": request.options.get("context"),
        }
        if request.kind == "invoke":
            offered |= {
                "input": request.input,
                "request_id": request.request_id or str(uuid.uuid4()),
            }
            return [(self._handlers.invoke, offered)]
        if request.kind == "continue":
            return [(self._handlers.proceed, offered)]
        return [
            (self._handlers.resume, offered | {"question": question, "answer": answer})
            for question, answer in request.answers
        ]

    def _check(self, result: Any) -> None:
        if self._handlers.is_refusal and self._handlers.is_refusal(result):
            raise HandlerRefused(cut_short(str(result), 80))
        call = own_call()
        status, said = (call and call.http_status) or (200, "")
        if status >= 400:
            raise (ServiceError if status >= 500 else ServiceRefused)(said)


class Streaming:
    """Stands for a graph, and serves `invoke` by streaming, with a gate at each chunk."""

    def __init__(self, graph: Any) -> None:
        self._graph = graph

    def __getattr__(self, name: str) -> Any:
        return getattr(self._graph, name)

    def invoke(self, input: Any, config: Any, **options: Any) -> Opaque:
        with closing(self._graph.stream(input, config, stream_mode="updates", **options)) as chunks:
            for chunk in chunks:
                gate(_received(chunk))
        return Opaque()

    async def ainvoke(self, input: Any, config: Any, **options: Any) -> Opaque:
        # Services stream more than updates. LangGraph then runs even a lone node as a task of its
        # own, which a cancellation can miss.
        stream = self._graph.astream(input, config, stream_mode=["updates", "custom"], **options)
        async with aclosing(stream) as chunks:
            async for mode, chunk in chunks:
                if mode == "updates":
                    await agate(_received(chunk))
        return Opaque()


def _received(chunk: dict[str, Any]) -> Gate:
    """The question is in the caller's hands now, though it may not be stored yet."""
    if (call := gated_call()) and (questions := chunk.get("__interrupt__")):
        reports.append(Streamed(call.id, tuple(map(show, questions))))
    return Gate("chunk", next(iter(chunk), ""))
