"""Whether two calls come from the same caller, without storing what either of them brought."""

from uuid import uuid4

from thawline.guards._call import COORDINATES, Call
from thawline.guards._fingerprints import fingerprint

_ABOUT_THE_RUN = (*COORDINATES, "thread_id", "run_id")


def caller_hash(call: Call, salt: str | None = None) -> str:
    salt = salt or uuid4().hex
    return f"{salt}:{fingerprint([salt, _identity(call)])}"


def is_same_caller(call: Call, stored_hash: str) -> bool:
    return caller_hash(call, stored_hash.partition(":")[0]) == stored_hash


def is_anonymous(call: Call) -> bool:
    return not _identity(call)


def _identity(call: Call) -> dict[str, object]:
    """All that a node could read a caller from, unless the app names the caller itself."""
    if call.caller is not None:
        return {"caller": call.caller}
    settings = {
        name: value
        for name, value in call.config["configurable"].items()
        if name not in _ABOUT_THE_RUN and not name.startswith(("__pregel", "__thawline"))
    }
    parts = {"context": call.options.get("context"), "configurable": settings}
    return {name: part for name, part in parts.items() if part is not None and part != {}}
