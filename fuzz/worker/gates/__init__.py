"""One file for each source of gates."""
