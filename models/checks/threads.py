"""Two threads side by side do what they would do one after the other."""

from collections.abc import Iterator, Sequence

from thawline.models.anomalies import Finding
from thawline.models.checks import store
from thawline.models.checks.branches import is_the_apps
from thawline.models.checks.effects import describe_effect, first_missing
from thawline.models.checks.facts import Facts
from thawline.models.history import Passed, StoreUsed
from thawline.models.reference import Effect, Outcome
from thawline.models.serial import effects_of_one_pass

BOTH_FIRST = "two threads each act as if the other came later"
MIXED_UP = "another thread changes what it does"


class Sharing:
    """What the two threads did to each other through the Store and the app's own servers."""

    def __init__(self, facts: Facts) -> None:
        def thread(event: StoreUsed | Passed) -> int:
            return facts.calls[event.call].started.thread

        self.overwritten = {one.name for one, _, _ in store.unseen_overwrites(facts, thread)}
        uses = list(facts.each(StoreUsed))
        pairs = [
            (at < later, store.covers(use, write))
            for at, write in uses
            for later, use in uses
            if write.writes
            and thread(write) != thread(use)
            and write.path[: len(use.path)] == use.path
        ]
        sent = [(at, one) for at, one in facts.each(Passed) if is_the_apps(one.gate)]
        for at, first in sent:
            for later, second in sent if first.gate.writes else ():
                if thread(first) != thread(second) and first.gate.resource == second.gate.resource:
                    pairs.append((at < later, True))
                    if second.gate.writes and "INSERT" not in (first.gate.name, second.gate.name):
                        self.overwritten.add(first.gate.resource)
        self.exists = bool(pairs)
        self.has_seen = (True, True) in pairs
        """One of them read what the other had written."""


def check_threads_are_serial(
    facts: Facts, sharing: Sharing, first_leads: Outcome, second_leads: Outcome
) -> Iterator[Finding]:
    """A thread may act on part of what the other has written, which no serial order shows it."""
    ran = [effects_of_one_pass(Facts(facts.history.of_thread(thread))) for thread in (0, 1)]
    leading = first_leads.effects, second_leads.other_effects
    following = second_leads.effects, first_leads.other_effects
    merely_saw = sharing.has_seen and not sharing.overwritten
    orders = (leading[0], following[1]), (following[0], leading[1])
    if not any(all(map(_are, order, ran)) for order in orders):
        if all(map(_are, leading, ran)):
            yield from list(_differences(ran[1], [following[1]], 1, BOTH_FIRST))[:1]
        elif not merely_saw:
            for thread in (0, 1):
                yield from _differences(
                    ran[thread], [leading[thread], following[thread]], thread, MIXED_UP
                )
    for name, values in store.contents(facts.history.events).items():
        if any(store.holds(one.store, name, values) for one in (first_leads, second_leads)):
            continue
        due = first_leads.store.get(name)
        if name in sharing.overwritten:
            yield store.finding("lost-write", name, store.OTHER_THREAD, due, values)
        elif not merely_saw:
            yield store.finding("state-mismatch", name, MIXED_UP, due, values)


def _are(patterns: Sequence[Effect], effects: Sequence[Effect]) -> bool:
    return len(patterns) == len(effects) and first_missing(patterns, list(effects)) is None


def _differences(
    ran: Sequence[Effect], orders: list[tuple[Effect, ...]], thread: int, cause: str
) -> Iterator[Finding]:
    """An effect that it has more often than any of the orders, or lacks and they all have."""
    which = ("the first thread", "the second thread")[thread]
    for effect in ran:
        count = sum(first_missing([effect], [one]) is None for one in ran)
        if all(
            sum(not first_missing([one], [effect]) for one in order) < count for order in orders
        ):
            yield Finding(
                "unapproved-effect",
                effect.name,
                cause,
                expected="the effects are those of some serial order of the two threads",
                observed=f"{which} ran {describe_effect(effect)} in `{effect.task.path}`",
            )
            return
    missing = [first_missing(order, list(ran)) for order in orders]
    if all(missing) and (lost := missing[0]):
        yield Finding(
            "lost-effect",
            lost.name,
            cause,
            expected=f"{which} runs {describe_effect(lost)}, as in a serial order of the threads",
            observed="callers heard success, and it never ran",
        )
