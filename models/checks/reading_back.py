"""What was written is what is read. These checks need no reference."""

from collections import defaultdict
from collections.abc import Iterator

from thawline.models.anomalies import Finding, Result
from thawline.models.checks.facts import Call, Facts, key_of, shown
from thawline.models.checks.legal import LegalOutcomes
from thawline.models.checks.lineage import in_subgraph
from thawline.models.checks.state import where_they_differ
from thawline.models.history import CallEnded, Read, ReadBack, Saving

READ_DIFFERS = "a read differs from what the last call returned"
READS_BACK_WRONG = "a checkpoint does not read back as it was put"


def check_reads_follow_results(facts: Facts, legal: LegalOutcomes) -> Iterator[Result]:
    """Only keys that both have: an output schema hides some, and some are never stored."""
    last: Call | None = None
    for event in facts.history.events:
        if isinstance(event, CallEnded):
            last = facts.calls[event.call]
        if not (isinstance(event, Read) and last and last.ended and last.ok):
            continue
        returned, read = last.ended.value, event.values
        is_its_own = (
            facts.alone(last) and facts.last_checkpoints.get(last.number) == event.checkpoint
        )
        if not (
            is_its_own and event.finished and isinstance(returned, dict) and isinstance(read, dict)
        ):
            continue
        for key in sorted(returned.keys() & read.keys()):
            if returned[key] != read[key]:
                due, got = where_they_differ(returned[key], read[key])
                yield Finding(
                    "state-mismatch",
                    "get_state",
                    READ_DIFFERS,
                    expected=f"`{key}` is {shown(due)}, as {last} returned",
                    observed=f"it reads {shown(got)}",
                )
                return


def check_checkpoints_read_back(facts: Facts, legal: LegalOutcomes) -> Iterator[Result]:
    """A channel that a checkpoint did not change reads as some `put` of its version had it."""
    puts = {key_of(event.checkpoint): event for _, event in facts.each(Saving)}
    by_version: defaultdict[tuple[str, str, str], set[int | None]] = defaultdict(set)
    for _, saving in facts.each(Saving):
        for held in saving.changed:
            by_version[saving.checkpoint.namespace, held.channel, held.version].add(held.digest)
    for _, read in facts.each(ReadBack):
        if (put := puts.get((read.namespace, read.id))) is None:
            continue
        own = {held.channel: {held.digest} for held in put.changed}
        for held in read.values:
            due = own.get(held.channel) or by_version[read.namespace, held.channel, held.version]
            if due and due.isdisjoint({None, held.digest}):
                name = f"the checkpoint of step {put.checkpoint.step}{in_subgraph(read.namespace)}"
                yield Finding(
                    "state-mismatch",
                    "get_tuple",
                    READS_BACK_WRONG,
                    expected=f"{name} has the `{held.channel}` that {facts.calls[put.call]} put",
                    observed="the saver gives another value",
                )
                return
