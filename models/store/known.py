"""Where LangGraph's own savers break the contract.

Each is a precise licence that the checker tries only after a history has failed. Whatever the
licence does not explain is still reported.
"""

from thawline.models.anomalies import Signature

PUT_LOSES_VALUES = Signature(
    "broken-lineage", "delete_thread", "a put that overlaps it survives without its values"
)
WRITE_SURVIVES = Signature(
    "state-mismatch", "delete_thread", "a write that was seen before the deletion survives it"
)
LIST_HOLDS_LOCK = Signature(
    "stuck-thread", "list", "while it is half consumed, other calls on the same saver wait"
)
LATE_PUT_WINS = Signature(
    "lost-write", "put", "in a shallow saver, a put that does not extend the tip overwrites it"
)

KNOWN = (PUT_LOSES_VALUES, WRITE_SURVIVES, LIST_HOLDS_LOCK, LATE_PUT_WINS)
