"""What a worker does to itself so that a user's app touches nothing real."""
