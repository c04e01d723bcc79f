"""The graph model: what a graph should do, worked out without LangGraph."""
