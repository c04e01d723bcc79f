"""Imports the app and its saver, and replaces what must not run."""
