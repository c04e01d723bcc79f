"""Everything that runs. Private."""
