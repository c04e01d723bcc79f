"""Which targets are LangGraph.js apps, and what their worker lacks."""

import re

from thawline.fuzz.config.manifest import entry_of
from thawline.fuzz.config.plan import Plan
from thawline.fuzz.config.target import SCRIPT_SUFFIXES, Target
from thawline.fuzz.errors import UsageError
from thawline.models.faults import FAULTS, Fault

_FAULTS: tuple[Fault, ...] = ("overlap", "retry", "crash", "saver-error", "effect-error")

_SCRIPT = re.compile(rf"(.+(?:{'|'.join(map(re.escape, SCRIPT_SUFFIXES))}))(?::([\w$.]+))?")
_LACKED_FLAGS = {
    "guard": "--guard",
    "saver": "--saver",
    "handlers": "--handlers",
    "server": "--server",
    "invariants": "--invariant",
    "context_from": "--context FUNC",
    "allow": "--allow",
    "stream": "--stream",
    "wants_redis": "{redis} in --env",
}


def script_in(spec: str) -> tuple[str, str] | None:
    """The file and the exported name, if it names JavaScript or TypeScript."""
    found = _SCRIPT.fullmatch(spec)
    return (found[1], found[2] or "default") if found else None


def is_javascript(app: str) -> bool:
    return script_in(entry_of(app)[0]) is not None


def faults_for(app: str) -> tuple[Fault, ...]:
    """Those that its worker has."""
    return _FAULTS if is_javascript(app) else FAULTS


def require_supported(plan: Plan) -> None:
    """Of a plan whose target is such an app."""
    plain = Target(plan.target.app)
    lacked = [
        flag
        for name, flag in _LACKED_FLAGS.items()
        if getattr(plan.target, name) != getattr(plain, name)
    ]
    lacked += ["--pgbouncer"] * plan.pgbouncer
    lacked += [f"the fault `{fault}`" for fault in plan.faults if fault not in _FAULTS]
    if lacked:
        raise UsageError(f"{', '.join(lacked)} cannot be used with a LangGraph.js app")
