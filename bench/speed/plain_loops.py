"""The two baselines that need no tool: the calls in a row, and a blind stress loop.

It takes a DSN. For each line of input it runs both for that many seconds, and prints their counts.
"""

import gc
import json
import sys
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from threading import Barrier

import small_app
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.types import Command


def _repeat(trial: Callable[[dict], None], seconds: float) -> tuple[int, float]:
    began, trials = time.monotonic(), 0
    while time.monotonic() - began < seconds:
        trial({"configurable": {"thread_id": str(uuid.uuid4())}})
        trials += 1
    return trials, time.monotonic() - began


def serve(dsn: str) -> None:
    """A trial is an invoke and two resumes."""
    with ExitStack() as stack:
        savers = [stack.enter_context(PostgresSaver.from_conn_string(dsn)) for _ in range(2)]
        savers[0].setup()
        graphs = [small_app.build(saver) for saver in savers]
        threads, together = stack.enter_context(ThreadPoolExecutor(2)), Barrier(2)

        def in_a_row(config: dict) -> None:
            graphs[0].invoke(small_app.INPUT, config)
            for graph in graphs:
                graph.invoke(Command(resume="yes"), config)

        def at_once(config: dict) -> None:
            def resume(graph) -> None:
                together.wait()
                graph.invoke(Command(resume="yes"), config)

            graphs[0].invoke(small_app.INPUT, config)
            list(threads.map(resume, graphs))

        # The search also freezes what it has imported, and keeps its tables small.
        gc.freeze()
        for seconds in map(float, sys.stdin):
            savers[0].conn.execute("TRUNCATE checkpoints, checkpoint_blobs, checkpoint_writes")
            at_once({"configurable": {"thread_id": "warming up"}})
            counts = {"floor": _repeat(in_a_row, seconds), "stress": _repeat(at_once, seconds)}
            print(json.dumps(counts), flush=True)


if __name__ == "__main__":
    serve(sys.argv[1])
