"""What is fuzzed, and how a worker loads it."""
