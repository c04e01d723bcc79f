"""Finds, shrinks and replays failing schedules."""
