"""Hands over a name's value the moment that a module binds it, in every copy of that module.

So the module's own code, and whatever it imports next, never meets the value before we have.
"""

import ast
import builtins
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from importlib.machinery import SourceFileLoader
from types import CodeType
from typing import Any

from thawline.fuzz.worker.confinement import audit, refusals

_HOOK = "__thawline_bound__"


@dataclass
class Watch:
    name: str
    """As in a FUNC, so it may be dotted."""
    on_binding: Callable[[dict[str, Any]], None]
    """Gets the module's globals."""
    on_definition: Callable[[Any], Any]
    """A decorator that goes beneath the function's own."""
    modules: set[str] = field(default_factory=set)
    files: set[str] = field(default_factory=set)


_watches: list[Watch] = []
_rewritten: list[CodeType] = []


def add(watch: Watch) -> None:
    if not _watches:
        vars(builtins)[_HOOK] = _watches
        setattr(SourceFileLoader, "get_code", _rewriting(SourceFileLoader.get_code))  # noqa: B010
        audit.listen(["exec"], _refuse_other_ways_in)
    _watches.append(watch)


def _watching(file: str) -> list[int]:
    names = {os.path.basename(known) for watch in _watches for known in watch.files}
    if os.path.basename(file) not in names and not os.path.islink(file):
        return []
    return [n for n, watch in enumerate(_watches) if os.path.realpath(file) in watch.files]


def _rewriting(get_code: Callable[..., CodeType | None]) -> Callable[..., CodeType | None]:
    def get_rewritten_code(loader: SourceFileLoader, module: str) -> CodeType | None:
        for watch in _watches:
            if module in watch.modules:
                watch.files.add(os.path.realpath(loader.path))
        if not (numbers := _watching(loader.path)):
            return get_code(loader, module)
        tree = ast.parse(loader.get_data(loader.path), loader.path)
        for number in numbers:
            _insert_hooks(tree, _watches[number].name.split("."), f"{_HOOK}[{number}]")
        _rewritten.append(compile(tree, loader.path, "exec", dont_inherit=True))
        return _rewritten[-1]

    return get_rewritten_code


def _insert_hooks(tree: ast.Module, name: list[str], hook: str) -> None:
    for definition in _definitions(tree, name):
        definition.decorator_list.append(_parsed(f"{hook}.on_definition", definition).value)
    _follow_bindings(tree, name[0], f"{hook}.on_binding(globals())")


def _definitions(scope: ast.AST, name: list[str]) -> Iterator[Any]:
    for node in ast.iter_child_nodes(scope):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            if [node.name] == name:
                yield node
        elif not isinstance(node, ast.ClassDef):
            yield from _definitions(node, name)
        elif node.name == name[0] and name[1:]:
            yield from _definitions(node, name[1:])


def _follow_bindings(block: ast.AST, name: str, call: str) -> None:
    """After each statement that may bind `name`, inside an `if` or a `try` too."""
    for child in ast.iter_child_nodes(block):
        if not isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.expr):
            _follow_bindings(child, name, call)
    for _, statements in ast.iter_fields(block):
        for place in reversed(range(len(statements) if isinstance(statements, list) else 0)):
            if isinstance(statements[place], ast.stmt) and _may_bind(statements[place], name):
                statements.insert(place + 1, _parsed(call, statements[place]))


def _may_bind(statement: ast.stmt, name: str) -> bool:
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return statement.name == name
    return any(
        (isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and node.id == name)
        or (isinstance(node, ast.alias) and (node.asname or node.name) in (name, "*"))
        for node in ast.walk(statement)
    )


def _parsed(expression: str, beside: ast.stmt) -> Any:
    statement = ast.parse(expression).body[0]
    for node in ast.walk(statement):
        ast.copy_location(node, beside)
    return statement


def _refuse_other_ways_in(event: str, arguments: tuple[Any, ...]) -> None:
    code = arguments[0]
    if not isinstance(code, CodeType) or any(code is ours for ours in _rewritten):
        return
    for number in _watching(code.co_filename):
        if _watches[number].name.partition(".")[0] in code.co_names:
            refusals.refuse(
                f"run {os.path.relpath(code.co_filename)} without importing it, so that"
                f" `{_watches[number].name}` could not be replaced",
                "import that file",
            )
