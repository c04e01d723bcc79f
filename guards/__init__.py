"""Fixes that you can ship."""
