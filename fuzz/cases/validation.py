"""What a case must satisfy beyond the types of its fields. Users edit cases by hand."""

import re

from packaging.specifiers import SpecifierSet

from thawline.fuzz.cases.case import Case, GraphCase, SaverCase
from thawline.fuzz.config.guards import GUARDS
from thawline.fuzz.config.target import GENERATED, check_name, check_names
from thawline.fuzz.errors import UsageError
from thawline.models.faults import FAULTS
from thawline.models.graph.program_json import from_json
from thawline.models.moves import Resume, Start
from thawline.models.store import ops
from thawline.models.store.scenario import Ask, Kill
from thawline.models.values import Json

_WORKER_NAME = re.compile(r"[A-Z]")

_TOKEN = re.compile("|".join([*ops.CONSTANTS, ops.EMPTY, rf"({'|'.join(ops.KINDS)})#\d{{1,5}}"]))


_ID_MAX = 0xFFFF


def check_case(case: Case) -> None:
    """Raises `ValueError` or `UsageError`."""
    if (case.verdict == "fail") != (case.finding is not None):
        raise ValueError('a case has a "finding" exactly when its verdict is "fail"')
    for fault in case.faults:
        check_name("fault", fault, FAULTS)
    if isinstance(case, GraphCase):
        _check_graph_case(case)
    else:
        _check_saver_case(case)


def check_conversation(conversation: Json) -> None:
    def is_call(call: Json) -> bool:
        has_keys = isinstance(call, dict) and call.keys() - {"parallel", "until"} == {
            "name",
            "args",
        }
        return (
            has_keys
            and isinstance(call.get("until", 0), int)
            and isinstance(call["name"], str)
            and isinstance(call["args"], dict)
        )

    is_sound = isinstance(conversation, list) and all(map(is_call, conversation))
    if not (conversation is None or is_sound):
        raise UsageError('"conversation" is a list of tool calls, each a "name" and its "args"')


def _check_graph_case(case: GraphCase) -> None:
    check_names(case.target)
    if case.target.writable:
        raise ValueError("a case cannot open up the real disk; pass --writable to the replay")
    if case.target.app == GENERATED:
        from_json(case.program)
    elif case.program is not None:
        raise ValueError(f'only the app `{GENERATED}` has a "program"')
    check_conversation(case.conversation)
    if case.stopped_by:
        check_name("guard", case.stopped_by, GUARDS)
    for specifier in case.needs.versions.values():
        SpecifierSet(specifier)
    for number, move in enumerate(case.moves, start=1):
        if not _WORKER_NAME.fullmatch(getattr(move, "worker", "A")):
            raise ValueError(f"the worker of move {number} is not a capital letter")
        if abs(getattr(move, "seconds", 0)) > 10**8:
            raise ValueError(f"move {number} sets a clock off by years")
        if isinstance(move, Resume) and not (
            len(move.replies) == 1 or (move.replies and move.by_id)
        ):
            raise ValueError(f"move {number} needs one reply, or several and by_id")
    numbers = [move.call for move in case.moves if isinstance(move, Start)]
    if len(set(numbers)) < len(numbers):
        raise ValueError("two moves start calls with the same number")


def _check_saver_case(case: SaverCase) -> None:
    if (case.gate == "upgrade") != (case.previous_saver is not None):
        raise ValueError('a case has a "previous_saver" exactly when it is about an upgrade')
    workers = tuple("ABCP" if case.previous_saver else "ABC")
    for number, move in enumerate(case.moves, start=1):
        if isinstance(move, Ask | Kill) and move.worker not in workers:
            raise ValueError(f"the worker of move {number} is not one of {', '.join(workers)}")
        if isinstance(move, Ask) and not _is_sound(move.op):
            raise ValueError(f"move {number} names a value, task, run or id that does not exist")


def _is_sound(op: ops.Op) -> bool:
    pairs = getattr(op, "values", ()) + getattr(op, "writes", ())
    ids = [getattr(op, name, None) or 0 for name in ("id", "parent", "checkpoint", "before")]
    runs = [getattr(op, "run", "run-0"), dict(getattr(op, "filter", ())).get("run_id", "run-0")]
    return (
        all(_TOKEN.fullmatch(token) for _, token in pairs)
        and ops.EMPTY not in dict(getattr(op, "writes", ())).values()
        and all(0 <= number <= _ID_MAX for number in ids)
        and all(re.fullmatch(r"run-\d{1,5}", str(run)) for run in runs)
        and 0 <= getattr(op, "task", 0) < len(ops.TASKS)
    )
