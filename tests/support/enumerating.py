"""What an exhaustive search reaches, for the tests and for bench/reduction.py."""

from thawline.fuzz.search.sources.exhaustive import Enumeration
from thawline.models.history import CallEnded, EffectRan, Read
from thawline.models.moves import Setup


def outcomes(evaluator, bounds, reduces):
    """Each is how the calls ended, the effects, the last state and the findings."""
    seen = set()

    def note(played, verdict):
        events = played.history.events
        ends = sorted(repr(event) for event in events if isinstance(event, CallEnded | EffectRan))
        last = [event.values for event in events if isinstance(event, Read)][-1]
        seen.add(repr((ends, last, verdict.signatures)))

    evaluator.on_run = note
    enumeration = Enumeration(evaluator, [Setup()], bounds, reduces)
    while enumeration.step():
        evaluator.cache.forget_if_large()
    return seen, evaluator.runs
