"""Reads an SQL statement as a gate, whichever driver sends it."""

import re
from contextvars import ContextVar
from dataclasses import replace
from functools import lru_cache

from thawline.models.gates import Gate

enclosing: ContextVar[Gate | None] = ContextVar("thawline_enclosing", default=None)
"""The saver call that the statement is part of."""

store_batch: ContextVar[list[bool] | None] = ContextVar("thawline_store_batch", default=None)
"""Whether the running batch of the Store writes, until its first statement takes that out."""

_VERB = re.compile(r"[a-z]+", re.IGNORECASE)
_OBJECT = re.compile(r'\b(?:into|update|from)\s+"?([a-z_][\w.]*)|\b(pg_\w+)\(', re.IGNORECASE)
_PARENTHESES = re.compile(r"\([^()]*\)")
# A keyword, unlike `now()`, cannot be shadowed by the virtual clock's functions.
_CLOCK_KEYWORD = re.compile(r"('(?:[^']|'')*')|\bcurrent_timestamp\b(?!\s*\()", re.IGNORECASE)
_ROUTINE = re.compile(
    r"\A[\s;]*(\Z|(begin|start|rollback|show|set|reset|discard|deallocate|savepoint|release)\b[^;]*;?\s*\Z"
    r"|select\s+(1|version\(\)|current_schema(\(\))?)\s*;?\s*\Z)"
    r"|\bpg_catalog\.(?!pg_(try_)?advisory)|\bpg_type\b|current_setting\('jit'\)|set_config\('jit'",
    re.IGNORECASE,
)


def is_routine(statement: str) -> bool:
    """No other call can notice it, and a driver may send it only on a connection's first use."""
    return bool(_ROUTINE.search(statement))


@lru_cache(maxsize=1024)
def gate_of(statement: str) -> Gate:
    """By its verb, and the table or function that it is about."""
    verb = found[0].upper() if (found := _VERB.search(statement)) else "SQL"
    outermost = statement
    while (flatter := _PARENTHESES.sub("\0", outermost)) != outermost:
        outermost = flatter
    about = _OBJECT.search(outermost.replace("\0", "()")) or _OBJECT.search(statement)
    only_reads = verb == "SELECT" and not (about and about[2])
    return Gate("sql", verb, (about[1] or about[2]) if about else "", writes=not only_reads)


@lru_cache(maxsize=1024)
def on_virtual_clock(statement: str) -> str:
    return _CLOCK_KEYWORD.sub(lambda found: found[1] or "now()", statement)


def in_context(statement: Gate) -> Gate:
    return replace(statement, within=inside) if (inside := enclosing.get()) else statement


def unless_in_a_batch(statement: Gate) -> Gate | None:
    """A batch has one gate. Held later, it would keep a row for which several could wait."""
    if (batch := store_batch.get()) is None:
        return in_context(statement)
    return replace(statement, writes=batch.pop(), of_store=True) if batch else None
