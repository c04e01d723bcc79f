"""The process that hosts LangGraph, with one runnable thread at a time."""
