"""Real processes race on small pools while clients hang up and Postgres crashes and restarts.

It exits with 1 if an order is paid twice or never, or if a thread is left busy.
"""

import argparse
import multiprocessing
import os
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import psycopg
import trio
from guard_load_app import GUARDS, Ledger
from guard_load_clients import Load, config_of, serve, sync_sender
from langgraph.checkpoint.postgres import PostgresSaver
from psycopg.conninfo import make_conninfo

from thawline.fuzz.postgres.server import scratch_database
from thawline.guards import NotAccepted, Once

_OUTAGE_SECONDS = 1
_PATIENCE_SECONDS = 300
# Far below the lease of 300 s, so a thread is free in time only if it was released.
_RELEASE_SECONDS = 15


def query(dsn: str, statement: str) -> list[Any]:
    with psycopg.connect(dsn, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else []


def within(seconds: float, condition: Callable[[], object]) -> bool:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(psycopg.OperationalError):
            if condition():
                return True
        time.sleep(0.05)
    return False


def create_database(server: str) -> str:
    query(server, "CREATE DATABASE load")
    # The embedded server would otherwise forget its last commits in a crash.
    query(server, "ALTER DATABASE load SET synchronous_commit = on")
    dsn = make_conninfo(server, dbname="load")
    with psycopg.connect(dsn, autocommit=True) as connection:
        PostgresSaver(connection).setup()
        Once(connection).setup()
    return dsn


def crash_and_restart(server: str) -> None:
    """When one of its processes is killed, Postgres ends them all and recovers from its log."""
    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute("SET synchronous_commit = on")
        admin.execute("ALTER DATABASE load ALLOW_CONNECTIONS false")
        os.kill(admin.info.backend_pid, signal.SIGKILL)
    time.sleep(_OUTAGE_SECONDS)
    allow = "ALTER DATABASE load ALLOW_CONNECTIONS true"
    if not within(_PATIENCE_SECONDS, lambda: query(server, allow) == []):
        raise SystemExit("Postgres did not come back")


def busy_threads(load: Load) -> int:
    """Send each thread one more message. Under `Once`, that first finishes its approved work."""
    within(_RELEASE_SECONDS, lambda: not query(load.dsn, "SELECT FROM thawline_leases"))
    busy = 0
    with sync_sender(load, wait_seconds=0) as send:
        for thread in range(load.threads):
            try:
                send({"order": f"{thread}/last"}, config_of(thread), None, False)
            except NotAccepted:
                busy += 1
    return busy


def drive(server: str, load: Load, processes: int, restarts: int) -> int:
    """Gives the number of threads that were left busy."""
    context = multiprocessing.get_context("spawn")
    may_exit = context.Event()
    workers = [
        context.Process(target=serve, args=(load, number, may_exit), daemon=True)
        for number in range(processes)
    ]

    def await_orders(count: float) -> None:
        def has_come() -> bool:
            if not all(worker.is_alive() for worker in workers):
                raise SystemExit("a process has failed")
            is_over = len(load.ledger.read("done")) == processes
            return is_over or len(load.ledger.read("approved")) >= count

        if not within(_PATIENCE_SECONDS, has_come):
            raise SystemExit("the load has stalled")

    for worker in workers:
        worker.start()
    orders = load.threads * load.turns
    for restart in range(restarts):  # Early, since not every order gets its approval.
        await_orders(orders / 2 * (restart + 1) / restarts)
        crash_and_restart(server)
    approved_before = len(load.ledger.read("approved"))
    await_orders(orders + 1)
    if len(load.ledger.read("approved")) == approved_before:
        raise SystemExit("no order was approved after the last restart: raise --turns")
    busy = busy_threads(load)
    may_exit.set()
    for worker in workers:
        worker.join()
    return busy


def report(ledger: Ledger, busy: int) -> bool:
    """The receiver pays once for each key that it is sent."""
    calls, approved, sent = map(ledger.read, ("call", "approved", "sent"))
    keys = [key for each in sent.values() for key in set(each)]
    ends = "served", "disconnected", "refused", "broken"
    seen = {f"Calls {end}": len(calls[end]) for end in ends}
    seen |= {
        "Orders approved": len(approved),
        "Payments sent again with their key": sum(map(len, sent.values())) - len(keys),
    }
    faults = {
        "Orders paid twice": sum(len(set(each)) > 1 for each in sent.values()),
        "Orders approved and never paid": len(approved.keys() - sent),
        "Orders that got another's key": len(keys) - len(set(keys)),
        "Threads left busy": busy,
    }
    for name, count in (seen | faults).items():
        print(f"{name}: {count}")
    return not any(faults.values())


async def main(options: argparse.Namespace) -> int:
    async with scratch_database(None) as scratch:
        with tempfile.NamedTemporaryFile() as file:
            dsn, ledger = create_database(scratch.dsn), Ledger(Path(file.name))
            load = Load(dsn, ledger, options.guard, options.threads, options.turns)
            busy = drive(scratch.dsn, load, options.processes, options.restarts)
            return 0 if report(ledger, busy) else 1


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--guard", choices=GUARDS, default="once")
    parser.add_argument("--processes", type=int, default=4)
    parser.add_argument("--threads", type=int, default=12, help="each has a client in each process")
    parser.add_argument("--turns", type=int, default=50, help="orders on each thread")
    parser.add_argument("--restarts", type=int, default=3)
    arguments = parser.parse_args()
    if min(arguments.processes, arguments.threads, arguments.turns, arguments.restarts) < 1:
        parser.error("each number must be at least 1")
    sys.exit(trio.run(main, arguments))
