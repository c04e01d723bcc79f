"""One testbed for many tests: starting Postgres and importing LangGraph take seconds."""

from contextlib import ExitStack

from support.runs import ALL
from thawline.fuzz.config.plan import Plan
from thawline.fuzz.config.target import Target
from thawline.fuzz.search.evaluator import GraphEvaluator
from thawline.models.moves import Schedule, Setup


class SharedWorkers:
    def __init__(self, testbed):
        self.testbed = testbed
        self._runners = ExitStack()
        self._serving = None

    def evaluator(self, plan):
        if self._serving != (plan.target, plan.pgbouncer):
            self.close()
            self._runner = self._runners.enter_context(self.testbed.runner(plan))
            self._serving = plan.target, plan.pgbouncer
        return GraphEvaluator(self.testbed, self._runner, plan)

    def play(self, app, *moves, guard="none", pgbouncer=False, **setup):
        """The run and its findings, with `all` faults allowed. Each move must apply."""
        plan = Plan(Target(app, guard), faults=ALL, pgbouncer=pgbouncer)
        played, findings = self.evaluator(plan).run(Schedule(Setup(**setup), moves))
        assert played.moves == moves, f"these did not apply: {set(moves) - set(played.moves)}"
        return played, findings

    def close(self):
        self._serving = None
        self._runners.close()
