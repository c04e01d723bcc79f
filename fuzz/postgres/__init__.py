"""The database that a run uses, and its removal."""
