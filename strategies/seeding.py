"""Makes what Hypothesis draws depend on the seed alone."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from itertools import count
from typing import Any, TypeVar

import hypothesis
from hypothesis import HealthCheck, Phase, Verbosity
from hypothesis import strategies as st

T = TypeVar("T")

# After ten examples Hypothesis turns to small variations of earlier ones, which teach little here.
_BATCH = 8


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


def examples(strategy: st.SearchStrategy[T], seed: object, number: int) -> list[T]:
    drawn: list[T] = []

    @hypothesis.seed(repr(seed))
    @settings(max_examples=number + 1, phases=(Phase.generate,))
    @hypothesis.given(strategy)
    def collect(example: T) -> None:
        drawn.append(example)

    with without_local_constants():
        collect()
    return drawn[1:] or drawn  # The first is the simplest, whatever the seed.


def endless(strategy: st.SearchStrategy[T], seed: object, batch: int = _BATCH) -> Iterator[T]:
    for number in count():
        yield from examples(strategy, (seed, number), batch)
