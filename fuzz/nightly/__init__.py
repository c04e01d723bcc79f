"""Long searches: baselines, what earlier nights left, and work split among processes."""
