"""What each `--guard` name means to a worker."""
