"""Calls on a saver."""
