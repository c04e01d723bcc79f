"""Hypothesis strategies for programs and moves. Private."""
