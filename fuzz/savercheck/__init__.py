"""`thawline gate`: whether a change to a checkpointer is safe to merge."""
