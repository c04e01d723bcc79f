"""One lab for many tests: starting Postgres and importing LangGraph take seconds."""

from contextlib import ExitStack

from thawline.fuzz.search.explorer import Explorer
from thawline.fuzz.search.plan import Plan
from thawline.fuzz.targets.target import Target
from thawline.models.moves import FAULTS, Schedule, Setup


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
