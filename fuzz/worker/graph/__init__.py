"""Calls on a graph."""
