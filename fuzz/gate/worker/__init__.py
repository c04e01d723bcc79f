"""The gate's side of a worker. Only this subpackage imports LangGraph."""
