"""The built-in apps, each with a specification for the graph model."""
