"""The few parts of thawline that need a newer LangGraph or Python than the rest does."""

import sys
from collections.abc import Iterable
from functools import cache
from importlib.metadata import version

from packaging.version import Version

from thawline.fuzz.config.target import GENERATED
from thawline.fuzz.errors import UsageError

# They build graphs with `DeltaChannel` or `Runtime.execution_info`.
_RECENT = "1.2.11"
_RECENT_APPS = ("agent", GENERATED)


@cache
def _langgraph() -> Version:
    return Version(version("langgraph"))


def require_recent_langgraph(subject: str) -> None:
    if _langgraph() < Version(_RECENT):
        raise UsageError(f"{subject} needs langgraph>={_RECENT}, and {_langgraph()} is installed")


def require_langgraph_for(app: str) -> None:
    if app in _RECENT_APPS:
        require_recent_langgraph(f"the app `{app}`")


def why_unsupported(fault: str) -> str | None:
    if fault == "drain" and _langgraph() < Version("1.2"):
        return f"the fault `drain` needs langgraph>=1.2, and {_langgraph()} is installed"
    if fault == "preempt" and not hasattr(sys, "monitoring"):
        return "the fault `preempt` needs Python 3.12 or later"
    return None


def require_faults(faults: Iterable[str]) -> None:
    for why in filter(None, map(why_unsupported, faults)):
        raise UsageError(why)
