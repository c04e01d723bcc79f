"""LangGraph's Store: each item ends as some serial order of its writers would leave it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from thawline.models.anomalies import Anomaly, Finding, Result, Unknown
from thawline.models.checks.facts import Facts, shown
from thawline.models.checks.legal import LegalOutcomes
from thawline.models.history import Event, StoreUsed
from thawline.models.values import ANY, Json, canonical, matches

SUBJECT = "store item "
PARALLEL_TASKS = "parallel tasks read it, and one overwrites the other"
OTHER_THREAD = "one thread overwrites the other"
_RACING_CALLS = "racing calls read it, and one overwrites the other"


def contents(events: Iterable[Event]) -> dict[str, list[Json]]:
    """Items whose keys differ only in an id share a name."""
    last = {one.path: one for one in events if isinstance(one, StoreUsed) and one.writes}
    values: defaultdict[str, list[Json]] = defaultdict(list)
    for one in last.values():
        values[one.name].append(one.value)
    return {name: sorted(values[name], key=canonical) for name in sorted(values)}


def unseen_overwrites(
    facts: Facts, party: Callable[[StoreUsed], object]
) -> Iterator[tuple[StoreUsed, StoreUsed, bool]]:
    """A write, another party's that replaced it unread, and whether that party had read before."""
    uses = [one for _, one in facts.each(StoreUsed)]
    last: dict[tuple[str, ...], int] = {}
    for index, write in enumerate(uses):
        if not write.writes:
            continue
        before, last[write.path] = last.get(write.path), index
        if before is not None and party(uses[before]) != party(write):
            own = [(at, one) for at, one in enumerate(uses[:index]) if party(one) == party(write)]
            reads = [at for at, one in own if covers(one, write)]
            if max(reads, default=-1) < before:
                yield uses[before], write, bool(reads)


def covers(read: StoreUsed, write: StoreUsed) -> bool:
    return not read.writes and write.path[: len(read.path)] == read.path


def holds(store: Json, name: str, values: list[Json] | None) -> bool:
    return bool(store == ANY) or matches(store.get(name), values)


def check_store_is_serial(facts: Facts, legal: LegalOutcomes) -> Iterator[Result]:
    """The plain reference interleaves parallel tasks too, so it cannot excuse their lost update."""
    left, end, read = contents(facts.history.events), len(facts.history.events), facts.final_read
    if not (left and read and (read.finished or facts.is_orderly)):
        return
    if legal.unknowable or (facts.edits and not legal.is_verbatim):
        yield Unknown(legal.unknowable or "an edit ran tasks again that write to the Store")
        return
    stale = {
        second.name: first.call == second.call
        for first, second, had_read in unseen_overwrites(facts, lambda one: (one.call, one.branch))
        if had_read
    }
    serial = [orders for one, orders in legal.alternatives if one.is_serial]
    for name, values in left.items():
        states = legal.before(end) if not facts.is_orderly else legal.settled_by(end)
        if stale.get(name) and serial and not facts.edits:
            states = (state for orders in serial for state in orders.before(end))
        due: Json = None
        for state in states:
            if holds(state.outcome.store, name, values):
                break
            due = due or state.outcome.store.get(name)
        else:
            anomaly, cause = _why(facts, name, stale)
            yield finding(anomaly, name, cause, due, values)


def _why(facts: Facts, name: str, stale: dict[str, bool]) -> tuple[Anomaly, str]:
    if name in stale:
        return "lost-write", PARALLEL_TASKS if stale[name] else _RACING_CALLS
    calls: defaultdict[tuple[int, str], set[int]] = defaultdict(set)
    for _, one in facts.each(StoreUsed):
        if one.writes and one.name == name:
            calls[facts.calls[one.call].started.turn, one.branch].add(one.call)
    if any(len(numbers) > 1 for numbers in calls.values()) or facts.handleable:
        return "duplicate-effect", "a task that writes it runs again"
    return "state-mismatch", "no serial order leaves it so"


def finding(anomaly: Anomaly, name: str, cause: str, due: Json, values: list[Json]) -> Finding:
    def listed(items: Json) -> str:
        return (
            " and ".join(shown(item, 200) for item in items)
            if isinstance(items, list)
            else "nothing"
        )

    return Finding(
        anomaly,
        SUBJECT + name,
        cause,
        expected=f"it ends as a serial order leaves it, such as with {listed(due)}",
        observed=f"it holds {listed(values)}",
    )
