"""The functions that the commands, `import thawline` and pytest call."""
