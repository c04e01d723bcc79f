"""The Redis that `{redis}` stands for."""
