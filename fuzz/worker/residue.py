"""Tells whether some calls have left anything in this process that a later call could notice."""

import functools
import gc
import logging
import os
import re
import sys
from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterable
from contextvars import ContextVar
from datetime import date, time, timedelta, tzinfo
from decimal import Decimal
from enum import Enum
from types import (
    BuiltinFunctionType,
    CellType,
    CodeType,
    EllipsisType,
    FunctionType,
    GenericAlias,
    GetSetDescriptorType,
    MappingProxyType,
    MemberDescriptorType,
    MethodDescriptorType,
    MethodType,
    ModuleType,
    NoneType,
    SimpleNamespace,
    UnionType,
    WrapperDescriptorType,
)
from typing import Any
from weakref import ReferenceType

from langchain_core.language_models import BaseChatModel

from thawline.fuzz.targets.importing import globals_of, is_installed
from thawline.fuzz.worker.baton import BATON
from thawline.fuzz.worker.threads import Lock

_OBJECTS_MAX = 200_000
_IMMUTABLE_TYPE = 1 << 8

# Their globals keep nothing of a thread. Any other library's are searched like the app's own.
_TRUSTED = frozenset(
    {
        *("langchain", "langchain_core", "langgraph", "langsmith", "pydantic", "pydantic_core"),
        *("psycopg", "psycopg_binary", "psycopg_c", "psycopg_pool", "typing_extensions"),
        *("thawline", *sys.stdlib_module_names),
    }
)
_VALUES = (
    *(str, bytes, int, float, complex, range, NoneType, EllipsisType, re.Pattern, CodeType, Enum),
    *(date, time, timedelta, tzinfo, Decimal),
)
_NO_MEMORY = (
    *(logging.Logger, GetSetDescriptorType, MemberDescriptorType),
    *(MethodDescriptorType, WrapperDescriptorType),
)
# Written in C, yet the garbage collector can list all that they hold.
_OPEN_TYPES = frozenset(
    {
        *(dict, list, tuple, set, frozenset, deque, defaultdict, OrderedDict),
        *(CellType, MethodType, BuiltinFunctionType, MappingProxyType, SimpleNamespace),
        *(property, staticmethod, classmethod, GenericAlias, UnionType, functools.partial),
        *(ContextVar, type(functools.cache(repr))),
    }
)
_OUTSIDE_ACTS = frozenset(
    {
        *("open", "os.mkdir", "os.remove", "os.rename", "os.rmdir", "os.link", "os.symlink"),
        *("os.putenv", "os.unsetenv", "os.chdir", "os.system", "os.fork", "subprocess.Popen"),
        "sqlite3.connect",
    }
)


class _Opaque(Exception):
    """Something may have changed where Python cannot look."""


class _Acts:
    """Counts what the process does to files, its environment and other processes."""

    def __init__(self) -> None:
        self.count = 0
        sys.addaudithook(self._audit)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _OUTSIDE_ACTS:
            self.count += event != "open" or bool(arguments[2] & (os.O_WRONLY | os.O_RDWR))


_acts = functools.cache(_Acts)


class Residue:
    """Lists all that the app can reach now, to compare it later. In doubt, it says "changed"."""

    def __init__(self, roots: Iterable[object], stateless: tuple[type, ...]) -> None:
        """What instances of `stateless` keep, they keep in the database."""
        self._roots = tuple(roots)
        self._leaves: tuple[type, ...] = (*_VALUES, *stateless, *_NO_MEMORY)
        self._before = self._survey()

    def is_none(self) -> bool:
        before, now = self._before, self._survey()
        if before is None or now is None or len(before) != len(now):
            return False
        return all(map(_is_same, before, now))

    def _survey(self) -> list[object] | None:
        found: list[object] = [_acts().count, len(BATON.timers)]
        seen: set[int] = set()
        try:
            # A function may import the module that it changes, so each of the app's own is a root.
            waiting = [*self._roots, *(m for key, m in sys.modules.items() if _is_the_apps(key))]
            while waiting and len(found) < _OBJECTS_MAX:
                found.append(thing := waiting.pop())
                # Its address, as `id` gives it, but without a call of every audit hook.
                if (address := object.__hash__(thing)) not in seen:
                    seen.add(address)
                    waiting += self._parts(thing)
        except Exception:  # Also from an object that will not be looked at.
            return None
        return None if waiting else found

    def _parts(self, thing: Any) -> Iterable[object]:
        kind: Any = type(thing)
        if issubclass(kind, self._leaves):
            return ()
        if issubclass(kind, ModuleType):
            members = globals_of(thing)
            return _named(members) if _is_searched(members.get("__name__")) else ()
        if _is_stood_in_for(thing if issubclass(kind, type) else kind):
            return ()
        if issubclass(kind, type):
            own_and_inherited = (*_named(vars(thing)), *thing.__bases__)
            return own_and_inherited if _is_searched(thing.__module__) else ()
        if kind is FunctionType:
            home = thing.__globals__
            shared = home if _is_searched(home.get("__name__")) else {}
            own = (thing.__closure__, thing.__defaults__, thing.__kwdefaults__, vars(thing))
            return (*own, *_named(shared))
        if kind is ReferenceType:
            return (thing(),)
        if kind is Lock:
            return (thing.locked(),)
        if _has_closed_base(kind):
            raise _Opaque
        # The collector leaves out a dict's keys if they are all strings.
        return (*gc.get_referents(thing), *(dict.keys(thing) if issubclass(kind, dict) else ()))


def _is_searched(module: str | None) -> bool:
    return str(module).partition(".")[0] not in _TRUSTED


def _is_the_apps(key: str) -> bool:
    """A module may be listed under a key that is not its name."""
    members = globals_of(sys.modules[key])
    name, has_file = members.get("__name__", ""), bool(members.get("__file__"))
    return has_file and name != "__main__" and _is_searched(name) and not is_installed(key)


def _is_stood_in_for(kind: type) -> bool:
    return BaseChatModel in kind.__mro__ and is_installed(kind.__module__)


def _named(names: Any) -> list[object]:
    """Without the interpreter's and pydantic's own bookkeeping."""
    return [value for name, value in names.items() if not name.startswith(("__", "_abc_"))]


@functools.lru_cache(maxsize=1024)
def _has_closed_base(kind: type) -> bool:
    return any(map(_is_closed, kind.__mro__))


def _is_closed(kind: type) -> bool:
    is_in_c = kind.__flags__ & _IMMUTABLE_TYPE or isinstance(
        vars(kind).get("__new__"), BuiltinFunctionType
    )
    describes_types = kind.__module__.startswith(("typing", "pydantic_core"))
    has_fields = kind.__basicsize__ > object.__basicsize__  # A sentinel such as NoDefault has none.
    return bool(is_in_c) and has_fields and kind not in _OPEN_TYPES and not describes_types


def _is_same(before: object, now: object) -> bool:
    return before is now or (type(before) is type(now) and type(now) is int and before == now)
