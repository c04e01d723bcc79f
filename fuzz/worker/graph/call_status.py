"""Says how a call ended, from what it returned or raised."""

import asyncio
import re
from collections.abc import Iterator
from typing import Any

import psycopg
from langgraph.errors import EmptyInputError, InvalidUpdateError

from thawline.fuzz.protocol.graph import Order, Returned
from thawline.fuzz.worker.calls import InjectedError, LiveCall, reports
from thawline.fuzz.worker.gates import http
from thawline.fuzz.worker.importing import explain
from thawline.fuzz.worker.loading.handlers import HandlerRefused, Opaque, ServiceError
from thawline.fuzz.worker.to_json import plain, show
from thawline.guards import AlreadyAnswered, NotAccepted, OutcomeUnknown
from thawline.models.history import UNSEEN, Outlasted, Status

_DIGEST = re.compile(r"\b[0-9a-f]{64}\b")  # Often made from ids, which differ from run to run.
_DRIVERS = ("asyncpg", "psycopg2", "pg8000", "sqlalchemy")


def returned(call: LiveCall, order: Order, result: Any) -> Returned:
    if order.kind in ("update", "delete"):
        return Returned(call.id, "ok")
    if isinstance(result, Opaque):
        if call.graph_error is not None:  # A handler may turn it into a response.
            return raised(call, order, call.graph_error)
        status: Status = "unknown" if call.disturbed or call.met_error else "ok"
        return Returned(call.id, status, UNSEEN, tuple(call.asking.values()))
    questions = ()
    if isinstance(result, dict) and "__interrupt__" in result:
        result = dict(result)
        questions = result.pop("__interrupt__")
    return Returned(call.id, "ok", plain(result), tuple(map(show, questions)))


def raised(call: LiveCall, order: Order, error: BaseException) -> Returned:
    status, explained = _status(call, order, error), explain(error)
    if status == "error":
        http.note_failure(call, f"the app raised {type(error).__name__}: {explained}")
    if call.overdue and any(map(_is_timeout, _causes(error))):
        reports.append(
            Outlasted(call.id, call.overdue, "the error comes only once it has answered")
        )
    message = _DIGEST.sub("<id>", plain(explained))
    return Returned(call.id, status, error=type(error).__name__, message=message)


def _status(call: LiveCall, order: Order, error: BaseException) -> Status:
    if isinstance(error, NotAccepted | AlreadyAnswered) or _langgraph_refused(order, error):
        return "refused"
    if isinstance(error, HandlerRefused):
        return "unknown" if call.has_acted else "refused"
    if isinstance(error, ServiceError):
        return "unknown" if call.disturbed or call.met_error else "error"
    for cause in _causes(error):
        if isinstance(cause, OutcomeUnknown | InjectedError):
            return "unknown"
        if type(cause).__name__ == "GraphDrained" or (call.was_stalled and _is_timeout(cause)):
            return "unknown"
        if call.disturbed and _comes_of_a_cut(cause):
            return "unknown"
    return "error"


def _is_timeout(error: BaseException) -> bool:
    return isinstance(error, TimeoutError) or type(error).__name__ == "NodeTimeoutError"


def _comes_of_a_cut(error: BaseException) -> bool:
    is_a_drivers = type(error).__module__.partition(".")[0] in _DRIVERS
    return is_a_drivers or isinstance(
        error, psycopg.Error | ConnectionError | asyncio.CancelledError
    )


def _langgraph_refused(order: Order, error: BaseException) -> bool:
    if isinstance(error, EmptyInputError):
        return order.kind != "invoke"
    if isinstance(error, InvalidUpdateError):
        return order.kind == "update"
    return isinstance(error, RuntimeError) and "pending interrupt" in str(error)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        if isinstance(error, BaseExceptionGroup):
            for member in error.exceptions:
                yield from _causes(member)
        error = error.__cause__ or error.__context__
