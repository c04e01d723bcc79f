"""Keeps a user's app from the real disk, the network and other processes."""
