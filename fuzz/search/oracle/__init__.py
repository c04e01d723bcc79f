"""Learns what a user's graph should do, from its undisturbed runs."""
