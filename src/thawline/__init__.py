"""A property-based concurrency fuzzer for LangGraph."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from thawline.fuzz.api.check import check
    from thawline.fuzz.api.report import Finding, Report
    from thawline.fuzz.api.schedule import Schedule
    from thawline.fuzz.errors import UsageError
    from thawline.fuzz.api.saver import assert_saver_passes
    from thawline.fuzz.config.handlers import Handlers

__all__ = [
    "Finding",
    "Handlers",
    "Report",
    "Schedule",
    "UsageError",
    "assert_saver_passes",
    "check",
]

# Imported on first use, so that `thawline.guards` loads nothing of the fuzzer in production.
_HOMES = {
    "assert_saver_passes": "api.saver",
    "check": "api.check",
    "Finding": "api.report",
    "Report": "api.report",
    "Schedule": "api.schedule",
    "UsageError": "errors",
    "Handlers": "config.handlers",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'thawline' has no attribute {name!r}")
    return getattr(importlib.import_module(f"thawline.fuzz.{_HOMES[name]}"), name)
