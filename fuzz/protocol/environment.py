"""What every worker finds in its environment: one hash seed, and no tracing."""

HASH_SEED = "0"

WORKER_ENVIRONMENT = {
    "PYTHONHASHSEED": HASH_SEED,
    "OPENBLAS_NUM_THREADS": "1",  # NumPy would start threads, and no template can fork with those.
    "PYTHONUNBUFFERED": "1",
    "LANGSMITH_TRACING": "false",
    "LANGSMITH_TRACING_V2": "false",
    "LANGCHAIN_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
}
