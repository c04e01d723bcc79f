"""One search in several processes, or on several machines."""
