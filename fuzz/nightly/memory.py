"""Remembers which schedules earlier nights have swept, for as long as the code stays the same."""

import hashlib
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from thawline.fuzz import errors
from thawline.fuzz.cases.store import hide_from_git
from thawline.fuzz.files import write_whole
from thawline.fuzz.search.plan import Plan
from thawline.fuzz.search.share import SWEPT_MAX, Swept, digest
from thawline.fuzz.targets.target import is_users

FOLDER = ".swept"
_ENTRIES_MAX = 20_000


class Memory:
    """Only ever a short cut: a file that is missing, damaged or stale is an empty one."""

    def __init__(self, corpus: Path, plan: Plan) -> None:
        self._corpus = corpus
        self._path = corpus / FOLDER / f"{digest(plan):016x}"
        self._code = _code_digest(plan)
        code, swept = _read(self._path)
        self.swept: Swept = swept if code == self._code else {}

    def add(self, swept: Swept) -> None:
        if swept and self._code:
            hide_from_git(self._corpus)
            _write(self._path, self._code, {**self.swept, **swept})


def merge_memories(sources: list[Path], corpus: Path) -> None:
    for source in sources:
        for path in sorted((source / FOLDER).glob("[0-9a-f]*")):
            code, swept = _read(path)
            own_code, own = _read(corpus / FOLDER / path.name)
            if code and swept:
                hide_from_git(corpus)
                _write(corpus / FOLDER / path.name, code, (own if own_code == code else {}) | swept)


def _read(path: Path) -> tuple[str | None, dict[int, tuple[int, ...]]]:
    try:
        code, *lines = path.read_text().splitlines()
        rows = ([int(word, 16) for word in line.split()] for line in lines)
        return code, {key: tuple(findings) for key, *findings in rows}
    except (OSError, ValueError):
        return None, {}


def _write(path: Path, code: str, swept: Swept) -> None:
    rows = islice(swept.items(), SWEPT_MAX)
    lines = (" ".join(f"{number:x}" for number in (key, *findings)) for key, findings in rows)
    write_whole(path.with_name(".gitignore"), "*\n")
    write_whole(path, "\n".join((code, *lines)) + "\n")


def _code_digest(plan: Plan) -> str | None:
    """Of the Python files and installed packages. None if there are too many files to tell."""
    target = plan.target
    roots = [Path(errors.__file__).resolve().parents[1] / name for name in _OWN_PACKAGES]
    if specs := [spec for spec in (target.app, target.guard, target.saver) if is_users(spec)]:
        files = [Path(spec.partition(":")[0]) for spec in specs]
        roots += [Path(), *(file.parent for file in files if file.is_file())]
    entries = list(islice(_walk(roots), _ENTRIES_MAX))
    if len(entries) == _ENTRIES_MAX:
        return None
    summary = hashlib.blake2b(sys.version.encode(), digest_size=16)
    for entry in entries:
        if entry.endswith(".py"):
            with suppress(OSError):
                summary.update(Path(entry).read_bytes())
    installed = {path.name for folder in sys.path for path in Path(folder).glob("*.dist-info")}
    summary.update(repr(sorted(installed)).encode())
    return summary.hexdigest()


_OWN_PACKAGES = ("fuzz", "guards", "models", "strategies")


def _walk(roots: list[Path]) -> Iterator[str]:
    for root in dict.fromkeys(roots):
        for folder, below, names in os.walk(root):
            below[:] = sorted(name for name in below if _holds_source(Path(folder, name)))
            yield folder
            yield from (os.path.join(folder, name) for name in sorted(names))


def _holds_source(folder: Path) -> bool:
    is_foreign = folder.name.startswith(".") or folder.name in ("node_modules", "__pycache__")
    return not is_foreign and not os.path.exists(folder / "pyvenv.cfg")
