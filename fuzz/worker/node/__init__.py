"""The worker for LangGraph.js apps. `main.mjs` is its entry point."""
