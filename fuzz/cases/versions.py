"""The versions of what is installed, for cases and reports."""

import platform
from functools import cache
from importlib.metadata import distributions, version

from thawline.fuzz.protocol.environment import HASH_SEED

_PACKAGES = (
    "thawline",
    "langgraph",
    "langgraph-checkpoint",
    "langgraph-checkpoint-postgres",
    "psycopg",
    "hypothesis",
)


@cache
def versions() -> dict[str, str]:
    installed = {package: version(package) for package in _PACKAGES}
    return installed | {"python": platform.python_version(), "PYTHONHASHSEED": HASH_SEED}


@cache
def saver_versions() -> dict[str, str]:
    found = {one.name or "": one.version for one in distributions()}
    return versions() | {n: v for n, v in sorted(found.items()) if "langgraph-checkpoint-" in n}
