"""Makes a failing run smaller."""
