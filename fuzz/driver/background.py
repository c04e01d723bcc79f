"""Keeps a lab open beside other work: starting Postgres and importing LangGraph take seconds."""

import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager

from thawline.fuzz.driver.lab import Lab, in_lab


@contextmanager
def lab_in_background(dsn: str | None) -> Iterator[Lab]:
    opened: Future[Lab] = Future()
    done = threading.Event()

    def hold(lab: Lab) -> None:
        opened.set_result(lab)
        done.wait()

    def serve() -> None:
        try:
            in_lab(dsn, hold)
        except Exception as error:
            opened.set_exception(error)

    thread = threading.Thread(target=serve, daemon=True)
    thread.start()
    try:
        yield opened.result()
    finally:
        done.set()
        thread.join()
