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

import thawline
from thawline.fuzz.errors import UsageError

_MESSAGE_LENGTH_MAX = 600
_NOT_THE_USERS = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    str(Path(thawline.__file__).parent),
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
    """Import it under the name that the app's other modules know it by, so there is one copy."""
    for module in list(sys.modules.values()):
        if getattr(module, "__dict__", {}).get("__file__") == str(path):
            return module
    root = path.parent
    while (root / "__init__.py").is_file():
        root = root.parent
    add_to_path(root)
    name = ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
    if "." not in path.stem and name.partition(".")[0] not in sys.modules:
        module = importlib.import_module(name)
        if module.__file__ == str(path):
            return module
    if "." in name and "." not in path.stem:
        return importlib.import_module(name)
    # Its name is taken, as by the standard library's `types`, or is no name at all.
    spec = importlib.util.spec_from_file_location(f"thawline_user_{len(sys.modules)}", path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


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


def is_installed(module: str) -> bool:
    """Whether it is a library's, rather than the user's or one of the built-in apps."""
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    return "site-packages" in Path(file).parts and not module.startswith("thawline.")


def own_frames(frames: Iterable[tuple[FrameType, int]]) -> list[tuple[FrameType, int]]:
    return [
        (frame, line)
        for frame, line in frames
        if not frame.f_code.co_filename.startswith(_NOT_THE_USERS)
    ]


def spec_of(frame: FrameType) -> str:
    """The FUNC that names the frame's function, or the one that it is nested in."""
    name = frame.f_code.co_qualname.partition(".<locals>")[0]
    return f"{os.path.relpath(frame.f_code.co_filename)}:{name}"


def explain(error: BaseException) -> str:
    """The message on one line, and the last line of the user's own code that it came through."""
    message = " ".join(str(error).split())
    message = (
        message if len(message) <= _MESSAGE_LENGTH_MAX else message[:_MESSAGE_LENGTH_MAX] + "…"
    )
    own = own_frames(traceback.walk_tb(error.__traceback__))
    if not own or isinstance(error, SyntaxError):
        return message
    file, line = own[-1][0].f_code.co_filename, own[-1][1]
    source = linecache.getline(file, line).strip()
    return f"{message} ({os.path.relpath(file)}, line {line}: {source})"
