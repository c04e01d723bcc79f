"""One lab for many tests: starting Postgres and importing LangGraph take seconds."""

import threading
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager

from thawline.fuzz.driver.lab import in_lab
from thawline.fuzz.search.explorer import Explorer
from thawline.fuzz.search.plan import Plan
from thawline.fuzz.targets.target import Target
from thawline.models.moves import FAULTS, Schedule, Setup


@contextmanager
def lab_in_background(dsn):
    opened, done = Future(), threading.Event()

    def hold(lab):
        opened.set_result(lab)
        done.wait()

    def serve():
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


class Bench:
    def __init__(self, lab):
        self.lab = lab
        self._engines = ExitStack()
        self._serving = None

    def explorer(self, plan):
        if self._serving != (plan.target, plan.pgbouncer):
            self.close()
            self._engine = self._engines.enter_context(self.lab.engine(plan.target, plan.pgbouncer))
            self._serving = plan.target, plan.pgbouncer
        return Explorer(self.lab, self._engine, plan)

    def play(self, app, *moves, guard="none", pgbouncer=False, **setup):
        """The run and its findings, with every fault allowed. Each move must apply."""
        plan = Plan(Target(app, guard), faults=FAULTS, pgbouncer=pgbouncer)
        played, findings = self.explorer(plan).run(Schedule(Setup(**setup), moves))
        assert played.moves == moves
        return played, findings

    def close(self):
        self._serving = None
        self._engines.close()
