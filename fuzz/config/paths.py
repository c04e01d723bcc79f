"""The file paths inside a target, which a case keeps relative so that it can travel."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from thawline.fuzz.config.target import SCRIPT_SUFFIXES, Target


def relative(target: Target) -> Target:
    return _with_paths(target, os.path.relpath)


def located(target: Target, case: Path) -> Target:
    """Find its files from here, or else from the case's folder or one above it."""
    folders = [Path(), *case.resolve().parents]

    def find(path: str) -> str:
        found = [folder / name for name in (path, Path(path).name) for folder in folders]
        return next((os.path.relpath(file) for file in found if file.is_file()), path)

    return _with_paths(target, find)


def _with_paths(target: Target, change: Callable[[str], str]) -> Target:
    def spec(text: str) -> str:
        for suffix in (".py", ".json", *SCRIPT_SUFFIXES):
            path, found, rest = text.partition(f"{suffix}:")
            if found and ":" not in path:
                return f"{change(path + suffix)}:{rest}"
        return change(text) if text.endswith(".json") else text

    return replace(
        target,
        app=spec(target.app),
        guard=spec(target.guard),
        saver=spec(target.saver),
        effects=tuple(map(spec, target.effects)),
        stubs=tuple(map(spec, target.stubs)),
        invariants=tuple(map(spec, target.invariants)),
        handlers=target.handlers and spec(target.handlers),
        server=target.server and spec(target.server),
        context_from=target.context_from and spec(target.context_from),
    )
