"""Makes what Hypothesis draws depend on the seed alone."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import Any

import hypothesis
from hypothesis import HealthCheck, Verbosity


def settings(**own: Any) -> hypothesis.settings:
    """Spelt out in full: under CI, Hypothesis's default profile would ignore the seed."""
    return hypothesis.settings(
        derandomize=False,
        database=None,
        deadline=None,
        report_multiple_bugs=False,
        print_blob=False,
        verbosity=Verbosity.quiet,
        suppress_health_check=list(HealthCheck),
        **own,
    )


@contextmanager
def without_local_constants() -> Iterator[None]:
    """Hypothesis likes to draw the constants in the source of the user's loaded modules.

    Reading them takes up to a second, and what is loaded would change what a seed draws. It has no
    setting for this. A version that lacks these private names is left as it is.
    """
    providers = vars(import_module("hypothesis.internal.conjecture.providers"))
    with ExitStack() as restore:
        if {"_get_local_constants", "Constants", "CONSTANTS_CACHE"} <= providers.keys():
            none, cache = providers["Constants"](), providers["CONSTANTS_CACHE"].cache
            restore.callback(
                providers.update, _get_local_constants=providers["_get_local_constants"]
            )
            restore.callback(cache.clear)
            cache.clear()
            providers["_get_local_constants"] = lambda: none
        yield
