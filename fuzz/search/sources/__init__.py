"""Sources of schedules."""
