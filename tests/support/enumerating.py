"""What an exhaustive search reaches, for the tests and for bench/reduction.py."""

from thawline.fuzz.search.exhaustive import Enumeration
from thawline.models.history import CallEnded, EffectRan, Read
from thawline.models.moves import Setup


def outcomes(explorer, bounds, reduces):
    """Each is how the calls ended, the effects, the last state and the findings."""
    seen = set()

    def note(played, verdict):
        events = played.history.events
        ends = sorted(repr(event) for event in events if isinstance(event, CallEnded | EffectRan))
        last = [event.values for event in events if isinstance(event, Read)][-1]
        seen.add(repr((ends, last, verdict.signatures)))

    explorer.on_run = note
    for _ in Enumeration(explorer, [Setup()], bounds, reduces):
        explorer.forget_if_large()
    return seen, explorer.runs
