"""Which parallel branches of one call used the same item or table."""

from collections import defaultdict

from thawline.models.checks.facts import Facts
from thawline.models.gates import Gate
from thawline.models.history import Passed, StoreUsed, TaskEnded, TaskStarted

# The Store has events of its own, and the guards and the saver keep their rows by thread.
_NOT_THE_APPS = ("thawline_", "pg_", "checkpoint")


def is_the_apps(gate: Gate) -> bool:
    return bool(gate.resource) and not (gate.of_store or gate.resource.startswith(_NOT_THE_APPS))


def tool_in(branch: str) -> str:
    """A branch is a task's path, and in a tool its name and a digest of its arguments too."""
    return ["", "", *branch.split(" ")][-2]


def rival_branches(facts: Facts, turn: int | None = None) -> list[list[str]]:
    """Groups of branches that ran at once and conflict, each in the order of their last uses."""
    if not (any(facts.each(StoreUsed)) or any(facts.each(Passed))):
        return []
    uses: defaultdict[tuple[int, int], list[tuple[str, tuple[str, ...], bool]]] = defaultdict(list)
    running: defaultdict[int, set[object]] = defaultdict(set)
    rounds: defaultdict[int, int] = defaultdict(int)
    for event in facts.history.events:
        if isinstance(event, TaskStarted):
            # A round ends once only the tasks that enclose the next one are left.
            above = (event.task.path.startswith(f"{path}/") for path in running[event.call])
            rounds[event.call] += all(above)
            running[event.call].add(event.task.path)
        elif isinstance(event, TaskEnded):
            running[event.call].discard(event.task.path)
        elif isinstance(event, StoreUsed) and event.branch:
            uses[event.call, rounds[event.call]].append(
                (event.branch, ("", *event.path), event.writes)
            )
        elif isinstance(event, Passed) and event.branch and is_the_apps(event.gate):
            use = event.branch, (event.gate.resource,), event.gate.writes
            uses[event.call, rounds[event.call]].append(use)
    groups = [
        _conflicting(each)
        for (call, _), each in uses.items()
        if turn is None or facts.calls[call].started.turn == turn
    ]
    return [group for at, group in enumerate(groups) if group and group not in groups[:at]]


def _conflicting(uses: list[tuple[str, tuple[str, ...], bool]]) -> list[str]:
    written = {(branch, path) for branch, path, writes in uses if writes}
    rivals = {
        one
        for writer, item in written
        for branch, path, _ in uses
        if branch != writer and item[: len(path)] == path
        for one in (writer, branch)
    }
    return list(dict.fromkeys(branch for branch, _, _ in reversed(uses) if branch in rivals))[::-1]
