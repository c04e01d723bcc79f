"""The `--guard` names. The driver reads this, so it must not import LangGraph."""

from collections.abc import Collection

GUARDS: dict[str, str] = {
    "none": "thawline.fuzz.worker.guard_adapters.base:Guarding",
    "local-lock": "thawline.fuzz.worker.guard_adapters.local_lock:LocalLockGuarding",
    "advisory-lock": "thawline.fuzz.worker.guard_adapters.shipped:AdvisoryLockGuarding",
    "checked-lease": "thawline.fuzz.worker.guard_adapters.checked_lease:CheckedLeaseGuarding",
    "claim": "thawline.fuzz.worker.guard_adapters.shipped:ClaimGuarding",
    "fence": "thawline.fuzz.worker.guard_adapters.shipped:FenceGuarding",
    "once": "thawline.fuzz.worker.guard_adapters.shipped:OnceGuarding",
}


def assumption(guard: str) -> str | None:
    """What the guard needs of the outside world, and a run takes for granted."""
    if guard != "once":
        return None
    return (
        "--guard once gave each effect an idempotency key, and each receiver was taken to drop a"
        " repeat of it. An effect whose receiver takes no key can still happen twice"
    )


_LOCK_WITHSTANDS = frozenset({"overlap", "retry", "slow", "drain", "other-thread"})
_ONCE_WITHSTANDS = _LOCK_WITHSTANDS | {
    *("crash", "saver-error", "lease-expiry", "clock-skew", "partition"),
}


def candidates(in_use: str, faults: Collection[str], pgbouncer: bool, anomaly: str) -> list[str]:
    """The shipped guards that claim to stop such a finding, the lightest first."""
    # These guards keep calls apart as the lock does, so it cannot stop what gets past them.
    lock_may_help = not pgbouncer and in_use not in ("fence", "once")
    claims = {
        "advisory-lock": faults and set(faults) <= _LOCK_WITHSTANDS and lock_may_help,
        "once": set(faults) <= _ONCE_WITHSTANDS and (faults or pgbouncer),
        "claim": anomaly == "duplicate-effect",
    }
    return [guard for guard, does in claims.items() if does and guard != in_use]
