"""A property-based concurrency fuzzer for LangGraph."""
