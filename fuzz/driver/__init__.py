"""Plays moves on real workers and records the history."""
