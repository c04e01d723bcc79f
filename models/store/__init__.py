"""A checkpoint store as a pure value, and the check of a saver's history against it."""
