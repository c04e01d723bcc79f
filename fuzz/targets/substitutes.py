"""`--effect` and `--stub`: replace a function of the app, however it was imported."""

import copy
import inspect
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.tools import BaseTool

from thawline.fuzz.errors import UsageError
from thawline.fuzz.files import parse_json
from thawline.fuzz.targets import chat_models
from thawline.fuzz.targets.importing import import_module_of, import_object
from thawline.fuzz.worker.world import aperform, key_argument, perform
from thawline.models.values import Json

# What LangGraph or Python passes in, rather than what the effect is about.
_PLUMBING = frozenset({"self", "cls", "config", "runtime", "store", "writer"})

_Hook = Callable[[tuple[Any, ...], dict[str, Any]], Any]


def declare_effect(spec: str) -> tuple[str, inspect.Signature]:
    """Gives the effect's name and its parameters."""
    function, result = _split(spec, "--effect")
    original = import_object(function)
    name = function.rpartition(":")[2].rpartition(".")[2]
    signature = _signature(_bodies(original, function)[0])

    def about(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Json, str | None]:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return key_argument(name, {k: v for k, v in bound.arguments.items() if k not in _PLUMBING})

    def hook(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        arguments, key = about(args, kwargs)
        perform(name, arguments, key=key)
        return copy.deepcopy(result)

    async def ahook(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        arguments, key = about(args, kwargs)
        await aperform(name, arguments, key=key)
        return copy.deepcopy(result)

    _substitute(function, original, hook, ahook)
    return name, signature


def stub(spec: str) -> None:
    function, result = _split(spec, "--stub")
    original = import_object(function)
    if isinstance(original, BaseChatModel):
        chat_models.stand_in_for(type(original))
        return

    async def ahook(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return copy.deepcopy(result)

    _substitute(function, original, lambda args, kwargs: copy.deepcopy(result), ahook)


def _split(spec: str, flag: str) -> tuple[str, Json]:
    function, equals, result = spec.partition("=")
    return function, parse_json(result, f"the result in {flag} {function}") if equals else None


def _bodies(original: Any, spec: str) -> list[Any]:
    if isinstance(original, BaseTool):
        bodies = [getattr(original, "func", None), getattr(original, "coroutine", None)]
        return [body for body in bodies if body] or [type(original)._run]
    if not callable(original):
        raise UsageError(f"{spec} is a {type(original).__name__}, not a function")
    return [getattr(original, "__func__", original)]


def _signature(function: Any) -> inspect.Signature:
    try:
        return inspect.signature(function)
    except ValueError:  # Some C functions have none.
        return inspect.signature(lambda *args, **kwargs: None)


def _substitute(spec: str, original: Any, hook: _Hook, ahook: _Hook) -> None:
    for body in _bodies(original, spec):
        is_async = inspect.iscoroutinefunction(inspect.unwrap(body))
        if isinstance(body, FunctionType):
            _swap_code(body, ahook if is_async else hook, is_async)
        else:
            _rebind(spec, body, ahook if is_async else hook)


def _swap_code(function: FunctionType, hook: _Hook, is_async: bool) -> None:
    """Changing the function itself also reaches closures, defaults and tables that hold it."""
    # The new code must close over as many variables as the old.
    cells = ", ".join(f"cell{n}" for n in range(len(function.__code__.co_freevars)))
    keyword, call = ("async def", "await 'hook'") if is_async else ("def", "'hook'")
    source = (
        f"def outer({cells}):\n"
        f"    {keyword} substitute(*args, **kwargs):\n"
        f"        [{cells}]\n"
        f"        return {call}.__call__(args, kwargs)\n"
    )
    outer = compile(source, "<thawline>", "exec").co_consts[0]
    code = next(constant for constant in outer.co_consts if inspect.iscode(constant))
    constants = tuple(hook if constant == "hook" else constant for constant in code.co_consts)
    vars(function)["__signature__"] = inspect.signature(function)
    function.__code__ = code.replace(co_consts=constants, co_name=function.__name__)


def _rebind(spec: str, original: Any, hook: _Hook) -> None:
    """A class, a C function or a callable object has no code to swap, so its names change."""

    def substitute(*args: Any, **kwargs: Any) -> Any:
        return hook(args, kwargs)

    owner, dotted = import_module_of(spec)
    *parents, last = dotted.split(".")
    for parent in parents:
        owner = getattr(owner, parent)
    try:
        setattr(owner, last, substitute)
    except (TypeError, AttributeError):
        raise UsageError(f"{spec} cannot be replaced; name a function that calls it") from None
    for module in list(sys.modules.values()):
        names = getattr(module, "__dict__", {})
        for name in [name for name, value in names.items() if value is original]:
            names[name] = substitute
