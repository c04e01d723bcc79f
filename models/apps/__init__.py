"""What each built-in app should do."""
