"""Replaces threads, the event loop and the clock, so that a run repeats."""
