"""The `--html` report: one file that works offline."""
