"""The `--guard` names. The driver reads this, so it must not import LangGraph."""

GUARDS: dict[str, str] = {
    "none": "thawline.fuzz.worker.guarding:Guarding",
    "local-lock": "thawline.fuzz.guarded.local_lock:LocalLockGuarding",
    "advisory-lock": "thawline.fuzz.guarded.shipped:AdvisoryLockGuarding",
    "checked-lease": "thawline.fuzz.guarded.checked_lease:CheckedLeaseGuarding",
    "claim": "thawline.fuzz.guarded.shipped:ClaimGuarding",
    "fence": "thawline.fuzz.guarded.shipped:FenceGuarding",
    "once": "thawline.fuzz.guarded.shipped:OnceGuarding",
}
