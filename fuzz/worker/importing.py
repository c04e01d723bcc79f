"""Imports what the user names, and words their errors without our frames."""

import importlib
import importlib.util
import linecache
import os
import sys
import sysconfig
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

from thawline.fuzz.errors import UsageError

_MESSAGE_LENGTH_MAX = 600
_NOT_THE_USERS = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    str(Path(__file__).parents[2]),
    "<",
)


def import_object(spec: str) -> Any:
    """`path/to/file.py:name` or `package.module:name`."""
    module, name = import_module_of(spec)
    try:
        return reduce(getattr, name.split("."), module)
    except AttributeError:
        raise UsageError(f"{spec.rpartition(':')[0]} has no `{name}`") from None


def import_module_of(spec: str) -> tuple[ModuleType, str]:
    where, _, name = spec.rpartition(":")
    if not where or not name:
        raise UsageError(f"`{spec}` should be path/to/file.py:name or package.module:name")
    if where.endswith(".py") and not Path(where).is_file():
        raise UsageError(f"no such file: {where}")
    add_to_path(Path.cwd())
    with blamed_on(f"importing {where}"):
        if where.endswith(".py"):
            return _import_file(Path(where).resolve()), name
        return importlib.import_module(where), name


def _import_file(path: Path) -> ModuleType:
    """One copy must serve every name that the app may import it by, or an effect would escape."""
    root = path.parent
    while (root / "__init__.py").is_file():
        root = root.parent
    add_to_path(root)
    names = _names_of(path)
    loaded = [m for m in list(sys.modules.values()) if _file_of(m) == str(path)]
    if loaded:
        module = loaded[0]
    elif names:
        module = importlib.import_module(names[0])
    else:  # Its name is taken, as by the standard library's `types`, or is no name at all.
        spec = importlib.util.spec_from_file_location(f"thawline_user_{len(sys.modules)}", path)
        assert spec is not None and spec.loader is not None
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    for name in names:
        package, _, last = name.rpartition(".")
        if sys.modules.setdefault(name, module) is module and package:
            vars(importlib.import_module(package)).setdefault(last, module)
    return module


def _file_of(module: object) -> object:
    return getattr(module, "__dict__", {}).get("__file__")


def _names_of(path: Path) -> list[str]:
    """The dotted names that lead to the file, longest first, since relative imports need those."""
    names = set()
    for folder in (Path(entry).resolve() for entry in sys.path if entry):
        if path.is_relative_to(folder):
            parts = path.relative_to(folder).with_suffix("").parts
            parts = parts[:-1] if parts[-1] == "__init__" else parts
            if parts and all(map(str.isidentifier, parts)) and _leads_to(parts[0], folder):
                names.add(".".join(parts))
    return sorted(names, key=lambda name: (-name.count("."), name))


def _leads_to(name: str, folder: Path) -> bool:
    try:
        spec = importlib.util.find_spec(name)
    except ValueError:
        return False
    places = [spec.origin, *(spec.submodule_search_locations or ())] if spec else []
    return any(place and Path(place).parent.resolve() == folder for place in places)


@contextmanager
def blamed_on(activity: str) -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise
    except (Exception, SystemExit) as error:
        raise UsageError(f"{activity} raised {type(error).__name__}: {explain(error)}") from None


def add_to_path(folder: Path) -> None:
    if str(folder.resolve()) not in sys.path:
        sys.path.insert(0, str(folder.resolve()))


def globals_of(module: object) -> dict[str, Any]:
    """Any plainer look would make a lazy module load."""
    is_module = issubclass(type(module), ModuleType)
    return object.__getattribute__(module, "__dict__") if is_module else {}


def is_installed(module: str) -> bool:
    """Whether it is a library's, rather than the user's or one of the built-in apps."""
    file = globals_of(sys.modules.get(module)).get("__file__") or ""
    return "site-packages" in file.split(os.sep) and not module.startswith("thawline.")


def is_own_file(file: str) -> bool:
    """Whether it is the user's, rather than a library's."""
    return not file.startswith(_NOT_THE_USERS)


def own_frames(frames: Iterable[tuple[FrameType, int]]) -> list[tuple[FrameType, int]]:
    return [(frame, line) for frame, line in frames if is_own_file(frame.f_code.co_filename)]


def spec_of(frame: FrameType) -> str:
    """The FUNC that names the frame's function, or the one that it is nested in."""
    name = frame.f_code.co_qualname.partition(".<locals>")[0]
    return f"{os.path.relpath(frame.f_code.co_filename)}:{name}"


def cut_short(text: str, length_max: int) -> str:
    """The ellipsis is also how a secret that was cut in two is found."""
    return text if len(text) <= length_max else text[:length_max] + "…"


def explain(error: BaseException) -> str:
    """The message on one line, and the last line of the user's own code that it came through."""
    message = cut_short(" ".join(str(error).split()), _MESSAGE_LENGTH_MAX)
    own = own_frames(traceback.walk_tb(error.__traceback__))
    if not own or isinstance(error, SyntaxError):
        return message
    file, line = own[-1][0].f_code.co_filename, own[-1][1]
    source = linecache.getline(file, line).strip()
    return f"{message} ({os.path.relpath(file)}, line {line}: {source})"
