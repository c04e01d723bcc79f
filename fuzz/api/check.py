"""`thawline.check`: what `thawline fuzz` does, as a function."""

import inspect
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from thawline.fuzz.api import search
from thawline.fuzz.api.play import play
from thawline.fuzz.api.report import Finding, Report
from thawline.fuzz.api.schedule import Schedule
from thawline.fuzz.config.parsing import parse_replies
from thawline.fuzz.config.target import Target
from thawline.fuzz.driver.testbed import Stopped
from thawline.fuzz.errors import InternalError, UsageError
from thawline.fuzz.events import OWN_FAULT, Finished, Inferred, Notice, SearchEvent
from thawline.fuzz.reports.failure import report
from thawline.models.moves import Setup

Func = str | Callable[..., Any]


def check(
    target: Func,
    *,
    inputs: Sequence[Any] = (),
    answers: Sequence[Any] = (),
    effects: Sequence[Func] = (),
    stubs: Sequence[Func] = (),
    effect_keys: Mapping[str, str] | None = None,
    read_only: Sequence[str] = (),
    replies: Sequence[Any] | Mapping[str, Any] = (),
    handlers: Func | None = None,
    server: str | None = None,
    http: Sequence[str] = (),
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
    schedule: Schedule | None = None,
    use_async: bool = False,
    program: Any = None,
    conversation: Any = None,
    pause_before: int = 0,
    variation: int = 0,
    **options: Any,
) -> Report:
    """Fuzz `target`, or with `schedule` make exactly those moves.

    The arguments are the flags of `thawline fuzz`, and `options` takes all that are not listed,
    such as `faults`, `seconds` (for `--time`), `runs`, `baseline`, `jobs` and `junit`. A FUNC is
    its spelling there, or a function at the top level of a file. The five arguments after
    `schedule` go with it, and are those of a case.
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
        replies=parse_replies(_json(replies, "replies"), "replies") if replies else (),
        handlers=None if handlers is None else _spec(handlers),
        server=server,
        http=tuple(_listed(http, "http")),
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
    _listed(options.get("skip", ()), "skip")
    notes: list[str] = []
    inferred: list[dict[str, Any]] = []

    def keep(event: SearchEvent) -> None:
        if isinstance(event, Notice):
            notes.append(event.text)
        elif isinstance(event, Inferred):
            inferred.append(event.settings)

    if schedule is None:
        end = search.fuzz(described, keep, **options)
    else:
        setup = Setup(
            "async",
            use_async,
            program,
            _json(conversation, "conversation"),
            pause_before,
            variation,
        )
        end = play(described, setup, schedule, keep, **options)
    if end.interrupted:  # A program expects Ctrl-C to raise.
        raise Stopped
    if end.reason == OWN_FAULT:  # Or a test that looks only at the findings would pass.
        raise InternalError("\n".join([OWN_FAULT, *notes]))
    return replace(_report(end, tuple(notes)), inferred=tuple(inferred))


def _report(end: Finished, notes: tuple[str, ...]) -> Report:
    findings = tuple(
        Finding(
            found.signature.anomaly,
            len(found.case.moves),
            found.case.faults,
            found.path,
            report(found.case, found.path).plain,
            found.known,
        )
        for found in end.findings
    )
    reason = end.reason if end.verdict == "inconclusive" else ""
    untested = tuple(map(str, end.coverage.untested if end.coverage else ()))
    counts = end.seed, end.runs, end.distinct_schedules
    return Report(end.verdict, reason, *counts, findings, notes, untested)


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
