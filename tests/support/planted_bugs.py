"""Guards that are wrong on purpose, for the anomalies that no built-in app shows."""

import psycopg

from thawline.fuzz.worker.gates.effects import perform
from thawline.fuzz.worker.guard_adapters.base import Guarding
from thawline.guards import NotAccepted


class DeletesAnother(Guarding):
    def call(self, graph, request):
        if request.kind == "invoke":
            perform("delete_record", {"record_id": 7})
        return super().call(graph, request)


class ReturnsNothing(Guarding):
    def call(self, graph, request):
        result = super().call(graph, request)
        return {} if request.kind == "resume" else result


class ChokesOnAnswers(Guarding):
    def call(self, graph, request):
        if request.kind == "resume":
            raise ValueError("\x1b[2J\x1b]0;title\x07[bold]no such answer")
        return super().call(graph, request)


class RefusesEverything(Guarding):
    def call(self, graph, request):
        raise NotAccepted("closed")


class SkipsEffects(Guarding):
    def effect(self, name, arguments, perform):
        return None


class SessionLock(Guarding):
    """Sound on a direct connection. Behind a pooler, two clients can share the session."""

    def call(self, graph, request):
        with psycopg.connect(self.dsn, **self.connect_options) as connection:
            connection.execute("SELECT pg_advisory_lock(1)")
            try:
                return super().call(graph, request)
            finally:
                connection.execute("SELECT pg_advisory_unlock(1)")
