"""What `import thawline` offers, and the pytest plugin."""
