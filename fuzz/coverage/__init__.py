"""What a search has really tested, and whether that is enough for a pass."""
