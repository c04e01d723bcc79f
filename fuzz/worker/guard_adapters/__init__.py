"""Puts a guard round an app, as its user would."""
