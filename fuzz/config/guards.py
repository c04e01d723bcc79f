"""The `--guard` names. The driver reads this, so it must not import LangGraph."""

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
