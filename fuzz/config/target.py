"""What is fuzzed, as plain data that a case can hold."""

import difflib
from collections.abc import Collection
from dataclasses import dataclass, field, fields
from importlib.util import find_spec

from thawline.fuzz.config.guards import GUARDS
from thawline.fuzz.errors import UsageError
from thawline.models.apps.catalog import APPS
from thawline.models.moves import DURABILITIES, Durability
from thawline.models.values import Json

GENERATED = "generated"
"""The built-in app whose program is drawn along with the schedule."""

SCRIPT_SUFFIXES = (".ts", ".mts", ".cts", ".js", ".mjs", ".cjs")
"""Those of a LangGraph.js app."""

SAVERS = (
    *(f"postgres{form}{mode}" for form in ("", "-pool", "-shallow") for mode in ("", "-async")),
    *("sqlite", "sqlite-async", "memory"),
)


@dataclass(frozen=True)
class Target:
    app: str
    """A built-in app's name, or where to import the user's graph from."""
    guard: str = "none"
    saver: str = "postgres"
    inputs: tuple[Json, ...] = ()
    answers: tuple[Json, ...] = ()
    effects: tuple[str, ...] = ()
    """Each a FUNC, or FUNC=JSON with its result, as are `stubs`."""
    stubs: tuple[str, ...] = ()
    effect_keys: tuple[str, ...] = ()
    """Each EFFECT=ARGUMENT, naming its idempotency key."""
    read_only: tuple[str, ...] = ()
    replies: tuple[Json, ...] = ()
    """What the stand-in for a chat model says, in order."""
    handlers: str | None = None
    invariants: tuple[str, ...] = ()
    context: Json = None
    context_from: str | None = None
    config: Json = None
    env: dict[str, str] = field(default_factory=dict)
    allow: tuple[str, ...] = ()
    stream: bool = False
    # Not in the `repr`, which names a case's file: they differ by machine, and the case does not.
    writable: tuple[str, ...] = field(default=(), repr=False)
    allow_processes: tuple[str, ...] = field(default=(), repr=False)
    http: tuple[str, ...] = ()
    """Each a `METHOD HOST/PATH=JSON`."""
    server: str | None = None

    def __repr__(self) -> str:
        """A setting that format 1 lacks shows only if it is used, so old cases keep their names."""
        unused = [name for name in ("http", "server") if not getattr(self, name)]
        shown = (one.name for one in fields(self) if one.repr and one.name not in unused)
        return f"Target({', '.join(f'{name}={getattr(self, name)!r}' for name in shown)})"

    @property
    def has_handlers(self) -> bool:
        return bool(self.handlers or self.server)

    @property
    def wants_redis(self) -> bool:
        return any("{redis}" in value for value in self.env.values())


def check_names(target: Target) -> None:
    if not is_users(target.app):
        if target.app.endswith((".py", *SCRIPT_SUFFIXES)):
            raise UsageError(f"name the graph in that file, as {target.app}:graph")
        check_name("app", target.app, (*APPS, GENERATED), ", or path/to/file.py:name")
        if (app := APPS.get(target.app)) and app.needs and not find_spec(app.needs):
            raise UsageError(f"the app `{target.app}` needs a package: pip install {app.needs}")
        if target != Target(target.app, target.guard, target.saver):
            raise UsageError(
                f"`{target.app}` is a built-in app; --input, --effect and the like are for your own"
            )
    if target.handlers and target.server:
        raise UsageError("--server makes the calls itself; leave out --handlers")
    if target.has_handlers and target.guard != "none":
        raise UsageError("--guard cannot reach inside --handlers or --server; use the guard there")
    for what, name, known in (("guard", target.guard, GUARDS), ("saver", target.saver, SAVERS)):
        if ":" not in name:
            check_name(what, name, known, ", or path/to/file.py:name")


def default_durabilities(app: str) -> tuple[Durability, ...]:
    """LangGraph's own default for the user's graph, and all modes for a built-in app."""
    return DURABILITIES[:1] if is_users(app) else DURABILITIES


def is_users(app: str) -> bool:
    return ":" in app or app.endswith(".json")


def check_name(what: str, name: str, known: Collection[str], alternative: str = "") -> None:
    if name not in known:
        close = difflib.get_close_matches(name, known, n=1)
        hint = f"did you mean `{close[0]}`? " if close else ""
        raise UsageError(
            f"unknown {what} `{name}`: {hint}Use one of {', '.join(known)}{alternative}"
        )
