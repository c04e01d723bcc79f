"""`--effect` and `--stub`: replace a function of the app, however it was imported."""

import copy
import inspect
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial, reduce
from types import FunctionType
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.tools import BaseTool

from thawline.fuzz.errors import UsageError
from thawline.fuzz.files import parse_json
from thawline.fuzz.worker.gates.effects import aperform, key_argument, perform
from thawline.fuzz.worker.importing import globals_of, import_module_of, import_object
from thawline.fuzz.worker.loading import chat_models, import_watch
from thawline.fuzz.worker.loading.annotations import result_for
from thawline.models.values import Json

# What LangGraph or Python passes in, rather than what the effect is about.
_PLUMBING = frozenset(
    {"self", "cls", "config", "runtime", "store", "writer", "run_manager", "callbacks"}
)
_HEAP_TYPE = 1 << 9

_Hook = Callable[[tuple[Any, ...], dict[str, Any]], Any]


def install(effects: Sequence[str], stubs: Sequence[str]) -> list["Substitute"]:
    """Gives those of the effects."""
    substitutes = [Substitute(spec, is_effect=False) for spec in stubs]
    substitutes += [Substitute(spec, is_effect=True) for spec in effects]
    # One FUNC's import may load the app, which must by then find every other one replaced.
    for substitute in sorted(substitutes, key=lambda one: one.module not in sys.modules):
        substitute.load()
    return [one for one in substitutes if one.is_effect]


class Substitute:
    """Stands in for one FUNC."""

    def __init__(self, spec: str, is_effect: bool) -> None:
        self.spec, equals, result = spec.partition("=")
        flag = "--effect" if is_effect else "--stub"
        self._result = parse_json(result, f"the result in {flag} {self.spec}") if equals else None
        self._has_result = bool(equals)
        self.is_effect = is_effect
        self.module, _, self._dotted = self.spec.rpartition(":")
        self.name = self._dotted.rpartition(".")[2]
        self.signature = _signature(None)
        self._done: list[object] = []
        watch = self._watch(self._dotted)
        if self.module.endswith(".py"):
            watch.files.add(os.path.realpath(self.module))
        else:
            watch.modules.add(self.module)

    def load(self) -> None:
        module, _ = import_module_of(self.spec)
        original = import_object(self.spec)
        if not (callable(original) or isinstance(original, BaseTool | BaseChatModel)):
            raise UsageError(f"{self.spec} is a {type(original).__name__}, not a function")
        self._replace_in(self._dotted, globals_of(module))
        # It may be defined in another file than the one that the user named.
        for function in _functions(original):
            code = vars(function).get("_thawline_code", function.__code__)
            if "<" not in code.co_qualname and function.__name__ == code.co_name == self.name:
                self._replace_in_copies(os.path.realpath(code.co_filename), code.co_qualname)

    def _watch(self, dotted: str) -> import_watch.Watch:
        watch = import_watch.Watch(dotted, partial(self._replace_in, dotted), self._swap)
        import_watch.add(watch)
        return watch

    def _replace_in_copies(self, file: str, dotted: str) -> None:
        if (file, dotted) != (os.path.realpath(self.module), self._dotted):
            self._watch(dotted).files.add(file)
        for names in map(globals_of, list(sys.modules.values())):
            found = names.get("__file__") or ""
            if os.path.basename(found) == os.path.basename(file) and os.path.samefile(found, file):
                self._replace_in(dotted, names)

    def _replace_in(self, dotted: str, names: dict[str, Any]) -> None:
        first, *rest = dotted.split(".")
        try:
            original = reduce(getattr, rest, names[first])
        except (KeyError, AttributeError):  # A later statement may yet bind it.
            return
        if isinstance(original, BaseChatModel):
            chat_models.stand_in_for(type(original))
            return
        if rest[-1:] in (["_run"], ["_arun"]):  # Which of the two runs depends on the call.
            original = (
                reduce(getattr, rest[:-1], names[first]) if _is_tool(names[first]) else original
            )
        for part in ("func", "coroutine") if isinstance(original, BaseTool) else ():
            body = getattr(original, part, None)
            if body and not (any(_functions(body)) or self._is_done(body)):
                setattr(original, part, self._for_object(body))
        functions = list(_functions(original))
        for function in reversed(functions):
            self._swap(function)
        # A wrapper such as `@task` now calls the substitute. A cache would hide calls from it.
        is_replaced = bool(functions) and not hasattr(original, "cache_clear")
        if is_replaced or _is_tool(original) or not callable(original) or self._is_done(original):
            return
        substitute = self._for_object(original)
        if substitute is original:
            return
        try:
            if rest:
                setattr(reduce(getattr, rest[:-1], names[first]), rest[-1], substitute)
            else:
                names[first] = substitute
        except (TypeError, AttributeError):
            raise UsageError(
                f"{self.spec} cannot be replaced; name a function that calls it"
            ) from None
        for others in map(globals_of, list(sys.modules.values())):
            others.update({name: substitute for name, one in others.items() if one is original})

    def _is_done(self, original: object) -> bool:
        if any(original is done for done in self._done):
            return True
        self._done.append(original)
        return False

    def _swap(self, function: FunctionType) -> FunctionType:
        is_async = inspect.iscoroutinefunction(function)
        # A plain wrapper may hand a coroutine on, or run it. It stays, and calls the substitute.
        wraps_async = not is_async and inspect.iscoroutinefunction(inspect.unwrap(function))
        if not (wraps_async or self._is_done(function)):
            _swap_code(function, self._hook(function, is_async), is_async)
        return function

    def _for_object(self, original: Any) -> Any:
        """It changes in place if it can, which reaches whatever holds it. A class cannot."""
        is_async = any(map(inspect.iscoroutinefunction, (original, type(original).__call__)))
        hook = self._hook(original, is_async)

        def substitute(*args: Any, **kwargs: Any) -> Any:
            return hook(args, kwargs)

        self._done.append(substitute)
        vars(substitute)["__signature__"] = _signature(original)
        if hasattr(original, "cache_clear"):
            vars(substitute).update(
                __wrapped__=original.__wrapped__, cache_clear=original.cache_clear
            )
        if isinstance(original, partial):
            original.__setstate__((substitute, (), {}, vars(original)))  # type: ignore[attr-defined]
            return original
        if not isinstance(original, type) and type(original).__flags__ & _HEAP_TYPE:
            with suppress(TypeError, AttributeError, ValueError):
                members = {"__call__": staticmethod(substitute), "__slots__": ()}
                original.__class__ = type(type(original).__name__, (type(original),), members)
                return original
        return substitute

    def _hook(self, original: Any, is_async: bool) -> _Hook:
        signature = self.signature = _signature(original)

        @cache  # Late, since its annotation may name a class that is defined further down.
        def result() -> Any:
            return self._result if self._has_result else result_for(original)

        def about(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Json, str | None]:
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            given = {name: one for name, one in bound.arguments.items() if name not in _PLUMBING}
            return key_argument(self.name, given)

        def hook(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            if self.is_effect:
                arguments, key = about(args, kwargs)
                perform(self.name, arguments, key=key, declared_as=self.spec)
            return copy.deepcopy(result())

        async def ahook(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            if self.is_effect:
                arguments, key = about(args, kwargs)
                await aperform(self.name, arguments, key=key, declared_as=self.spec)
            return copy.deepcopy(result())

        return ahook if is_async else hook


def _is_tool(thing: Any) -> bool:
    return issubclass(thing if isinstance(thing, type) else type(thing), BaseTool)


def _functions(original: Any) -> Iterator[FunctionType]:
    """Every body that `original` may run, each followed by those that it wraps."""
    bodies = [original]
    if _is_tool(original):
        kind: Any = original if isinstance(original, type) else type(original)
        methods = [one for one in (kind._run, kind._arun) if not _is_langchains(one)]
        bodies = [getattr(original, "func", None), getattr(original, "coroutine", None), *methods]
    for body in bodies:
        while body is not None:
            body = getattr(body, "__func__", body)
            if isinstance(body, FunctionType):
                yield body
            body = inspect.getattr_static(body, "__wrapped__", None)


def _is_langchains(method: Any) -> bool:
    return bool(method.__module__.startswith("langchain_core."))


def _signature(function: Any) -> inspect.Signature:
    try:
        return inspect.signature(function)
    except (TypeError, ValueError):  # Some C functions have none.
        return inspect.signature(lambda *args, **kwargs: None)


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
    vars(function).update(
        __signature__=inspect.signature(function), _thawline_code=function.__code__
    )
    function.__code__ = code.replace(co_consts=constants, co_name=function.__name__)
