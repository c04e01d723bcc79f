"""`thawline.check`: what `thawline fuzz` does, as a function."""

import inspect
import json
import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from thawline.fuzz.api import lending
from thawline.fuzz.api.report import Finding, Report
from thawline.fuzz.api.schedule import Schedule
from thawline.fuzz.cases.recording import record_case
from thawline.fuzz.cases.store import DEFAULT_CORPUS, check_conversation, path_for
from thawline.fuzz.cli import options
from thawline.fuzz.driver.lab import Lab, Stopped, in_lab
from thawline.fuzz.errors import Inconclusive, UsageError
from thawline.fuzz.files import check_writable
from thawline.fuzz.reports.corpus import write_found_case
from thawline.fuzz.reports.failure import report
from thawline.fuzz.search import campaign
from thawline.fuzz.search.budget import DEFAULT_SECONDS, Budget
from thawline.fuzz.search.events import Emit, Finished, Found, Notice, SearchEvent
from thawline.fuzz.search.explorer import Explorer
from thawline.fuzz.search.plan import Plan
from thawline.fuzz.targets.target import GENERATED, Target, check_names, default_durabilities
from thawline.models import moves
from thawline.models.graph.program_json import from_json

Func = str | Callable[..., Any]

STORY_WIDTH = 100


def check(
    target: Func,
    *,
    inputs: Sequence[Any] = (),
    answers: Sequence[Any] = (),
    effects: Sequence[Func] = (),
    stubs: Sequence[Func] = (),
    effect_keys: Mapping[str, str] | None = None,
    read_only: Sequence[str] = (),
    replies: Sequence[Any] = (),
    handlers: Func | None = None,
    invariants: Sequence[Func] = (),
    context: Any = None,
    config: Mapping[str, Any] | None = None,
    env: Mapping[str, str] | None = None,
    allow: Sequence[str] = (),
    writable: Sequence[str | Path] = (),
    allow_processes: Sequence[str] = (),
    stream: bool = False,
    guard: str = "none",
    saver: Func = "postgres",
    contract: str = "exactly-once",
    faults: str = "overlap",
    durability: str | None = None,
    skip: Sequence[str] = (),
    hang_time: float | None = None,
    pgbouncer: bool = False,
    dsn: str | None = None,
    seconds: float | None = None,
    runs: int | None = None,
    seed: int | None = None,
    max_findings: int | None = None,
    corpus: str | Path = DEFAULT_CORPUS,
    schedule: Schedule | None = None,
    use_async: bool = False,
    program: Any = None,
    conversation: Any = None,
    pause_before: int = 0,
) -> Report:
    """Fuzz `target`, or with `schedule` make exactly those moves.

    The arguments are the flags of `thawline fuzz`. A FUNC is its spelling there, or a function
    at the top level of a file. The last four go with a schedule, and are those of a case.
    Raises `UsageError` where the command would exit with 2.
    """
    context_is_func = callable(context) or (isinstance(context, str) and ":" in context)
    described = Target(
        app=_spec(target),
        guard=guard,
        saver=_spec(saver),
        inputs=tuple(_json(_listed(inputs, "inputs"), "inputs")),
        answers=tuple(_json(_listed(answers, "answers"), "answers")),
        effects=tuple(map(_spec, _listed(effects, "effects"))),
        stubs=tuple(map(_spec, _listed(stubs, "stubs"))),
        effect_keys=tuple(f"{name}={key}" for name, key in (effect_keys or {}).items()),
        read_only=tuple(_listed(read_only, "read_only")),
        replies=tuple(_json(_listed(replies, "replies"), "replies")),
        handlers=None if handlers is None else _spec(handlers),
        invariants=tuple(map(_spec, _listed(invariants, "invariants"))),
        context=None if context_is_func else _json(context, "context"),
        context_from=_spec(context) if context_is_func else None,
        config=_json(config and dict(config), "config"),
        env=dict(env or {}),
        allow=tuple(_listed(allow, "allow")),
        stream=stream,
        writable=tuple(map(str, _listed(writable, "writable"))),
        allow_processes=tuple(_listed(allow_processes, "allow_processes")),
    )
    check_names(described)
    check_writable(Path(corpus) / "case.json")
    plan = Plan(
        described,
        options.parse_contract(contract),
        options.parse_faults(faults),
        pgbouncer,
        skip=tuple(_listed(skip, "skip")),
        hang_seconds=None if hang_time is None else options.parse_hang_time(hang_time),
    )
    budget = Budget(
        seed=secrets.randbelow(10**6) if seed is None else seed,
        seconds=DEFAULT_SECONDS if seconds is None and runs is None else seconds,
        is_default=seconds is None and runs is None,
        runs=runs,
        findings=max_findings,
        durabilities=options.parse_durabilities(durability)
        if durability
        else default_durabilities(described.app),
        corpus=Path(corpus),
    )
    if schedule is None:
        return _report_on(lambda lab, emit: campaign.fuzz(lab, plan, budget, emit), dsn)
    if described.app == GENERATED:
        try:
            from_json(program)
        except ValueError as error:
            raise UsageError(f"program: {error}") from None
    check_conversation(conversation := _json(conversation, "conversation"))
    setup = moves.Setup(budget.durabilities[0], use_async, program, conversation, pause_before)

    def play(lab: Lab, emit: Emit) -> Finished:
        return lab.without_secrets(
            lambda tell: _play(lab, plan, setup, schedule, budget.corpus, tell), emit
        )

    return _report_on(play, dsn)


def in_shared_lab(dsn: str | None, work: Callable[[Lab], Finished]) -> Finished:
    def work_to_the_end(lab: Lab) -> Finished:
        end = work(lab)
        if lab.interrupted:  # A program expects Ctrl-C to raise.
            raise Stopped
        return end

    if dsn is None and lending.open_lab:
        return work_to_the_end(lending.open_lab())
    return in_lab(dsn, work_to_the_end)


def _report_on(work: Callable[[Lab, Emit], Finished], dsn: str | None) -> Report:
    notes: list[str] = []

    def emit(event: SearchEvent) -> None:
        write_found_case(event)
        if isinstance(event, Notice):
            notes.append(event.text)

    end = in_shared_lab(dsn, lambda lab: work(lab, emit))
    findings = tuple(
        Finding(
            found.case.finding.anomaly,
            len(found.case.moves),
            found.case.faults,
            found.path,
            report(found.case, found.path, STORY_WIDTH).plain,
        )
        for found in end.findings
        if found.case.finding
    )
    reason = end.reason if end.verdict == "inconclusive" else ""
    untested = tuple(map(str, end.coverage.untested if end.coverage else ()))
    counts = end.seed, end.runs, end.distinct_schedules
    return Report(end.verdict, reason, *counts, findings, tuple(notes), untested)


def _play(
    lab: Lab, plan: Plan, setup: moves.Setup, schedule: Schedule, corpus: Path, emit: Emit
) -> Finished:
    # These two change how the thread is read and called, so they are on only when wanted.
    wanted = {"edit": schedule._edits, "cancel": setup.use_async}
    plan = replace(plan, faults=tuple(fault for fault in moves.FAULTS if wanted.get(fault, True)))
    try:
        with plan.engine(lab) as engine:
            explorer = Explorer(lab, engine, plan)
            setup = explorer.fitted(setup)
            played, findings = explorer.run(_resolved(explorer, setup, schedule))
    except Inconclusive as doubt:
        return Finished("inconclusive", str(doubt))
    found = []
    for finding in findings:
        case = lab.secrets.withhold(record_case(plan, setup, played, finding))
        found.append(Found(case, path_for(corpus, case)))
        emit(found[-1])
    return Finished(
        "fail" if found else "pass", runs=1, distinct_schedules=1, findings=tuple(found)
    )


def _resolved(explorer: Explorer, setup: moves.Setup, schedule: Schedule) -> moves.Schedule:
    """A move that does not apply is an error here, or a test would pass without testing it."""
    verdict = explorer.visit(moves.Schedule(setup))
    for number, step in enumerate(schedule._steps, start=1):
        try:
            if verdict.view is None:
                raise UsageError("the run broke off before it")
            move = step(verdict.view)
            made = (*verdict.schedule.moves, move)
            verdict = explorer.visit(moves.Schedule(setup, made))
            if verdict.schedule.moves != made:
                hint = " (it needs use_async=True)" * (move.do == "cancel")
                raise UsageError(f"`{move.do}` does not apply there{hint}")
        except UsageError as error:
            raise UsageError(f"move {number} of the schedule: {error}") from None
    return verdict.schedule


def _spec(function: Func) -> str:
    """Workers are other processes, which import it for themselves."""
    if isinstance(function, str):
        return function
    name = getattr(function, "__qualname__", "<")
    if "<" in name or not inspect.isfunction(inspect.unwrap(function)):
        raise UsageError(
            f"a worker cannot import this {type(function).__name__}: pass a function at the top"
            ' level of a file, or its name, as "path/to/file.py:name"'
        )
    return f"{inspect.getfile(inspect.unwrap(function))}:{name}"


def _listed(values: Any, name: str) -> list[Any]:
    if not isinstance(values, list | tuple):
        raise UsageError(f"{name} takes a list, not a {type(values).__name__}")
    return list(values)


def _json(value: Any, name: str) -> Any:
    try:
        return json.loads(json.dumps(value, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise UsageError(f"{name} must be plain JSON, which a case can hold: {error}") from None
