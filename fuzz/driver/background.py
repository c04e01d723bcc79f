"""Keeps a testbed open beside other work, since starting one takes seconds."""

import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager

from thawline.fuzz.driver.testbed import Testbed, in_testbed


@contextmanager
def background_testbed(dsn: str | None) -> Iterator[Testbed]:
    opened: Future[Testbed] = Future()
    done = threading.Event()

    def hold(testbed: Testbed) -> None:
        opened.set_result(testbed)
        done.wait()

    def serve() -> None:
        try:
            in_testbed(dsn, hold)
        except Exception as error:
            opened.set_exception(error)

    thread = threading.Thread(target=serve, daemon=True)
    thread.start()
    try:
        yield opened.result()
    finally:
        done.set()
        thread.join()
