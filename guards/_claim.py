"""At most once: an effect runs only for the caller that claims it first."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast
from uuid import uuid4

import psycopg
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.errors import GraphInterrupt

from thawline.guards._call import Call
from thawline.guards._database import Session, Source
from thawline.guards._effects import Effect, EffectGuard, business_key, node_config
from thawline.guards._fingerprints import digest
from thawline.guards._internals import answers_used, pass_over_answers
from thawline.guards._modes import checked_wait, poll
from thawline.guards._refusals import ResultUnavailable, ambiguous
from thawline.guards._saver import Saver

T = TypeVar("T")

_log = logging.getLogger("thawline.guards")

WAIT_SECONDS = 5.0

# A claim under our own token is from a try whose reply was lost.
_CLAIM = """
    INSERT INTO thawline_claims AS claim (id, thread_id, effect, executed_at, token)
    VALUES (%(id)s, %(thread_id)s, %(effect)s, now(), %(token)s)
    ON CONFLICT (id) DO UPDATE SET
        thread_id = excluded.thread_id, effect = excluded.effect, token = excluded.token,
        executed_at = now(), finished_at = NULL, raised = false, result_type = NULL, result = NULL
    WHERE claim.executed_at IS NULL OR claim.token = excluded.token
    RETURNING pg_backend_pid()
"""
# The thread may have been erased while the effect ran.
_FINISH = """
    UPDATE thawline_claims SET
        finished_at = now(),
        answers_used = %(answers_used)s,
        result_type = CASE WHEN effect <> '' THEN %(type)s END,
        result = CASE WHEN effect <> '' THEN %(result)s::bytea END
    WHERE id = %(id)s
"""
_MARK_RAISED = "UPDATE thawline_claims SET raised = true WHERE id = %(id)s AND token = %(token)s"
_RELEASE = "UPDATE thawline_claims SET executed_at = NULL WHERE id = %(id)s AND token = %(token)s"
_FIRST_RUN = """
    SELECT token, raised, finished_at IS NOT NULL, answers_used, result_type, result
    FROM thawline_claims WHERE id = %(id)s
"""


@dataclass
class _Attempt:
    """One call of `Claim.run`."""

    name: str
    asks_first: bool
    effect: Effect | None
    """None under a business key."""
    description: str = ""
    thread_id: str | None = None
    follows_edit: bool = False
    token: str = field(default_factory=lambda: uuid4().hex)
    won: bool = False
    earlier_result: Any = None
    config: RunnableConfig = field(default_factory=node_config)
    answers_before: int = 0
    """How many answers its node had used when `perform` began."""

    @property
    def id(self) -> str:
        return digest(self.description)


class Claim(EffectGuard):
    """Runs each effect at most once, whatever happens. A crash after the claim loses the effect.

    It does not keep calls apart, so a thread can fork. A repeat waits up to `wait_seconds` for the
    result of a first run that is still going.
    """

    _accepts_bare_answers = True

    def __init__(self, connection: Source, *, wait_seconds: float = WAIT_SECONDS) -> None:
        super().__init__(connection)
        self._wait_seconds = checked_wait(wait_seconds)
        self._serde: SerializerProtocol = JsonPlusSerializer()

    def wrap(self, saver: Saver) -> Saver:
        self._serde = saver.serde  # Results are encrypted if checkpoints are.
        return super().wrap(saver)

    def run(
        self,
        name: str,
        perform: Callable[[], T],
        *,
        key: str | None = None,
        asks_first: bool = False,
    ) -> T:
        """Call `perform`, unless the effect `name` was already claimed.

        A repeat gives the first run's result, or raises `ResultUnavailable` if there is none.
        With a business `key` it works anywhere and holds across threads. Without one the key is
        the logical task, which needs the graph to be wrapped and run through this guard.

        `perform` may call `interrupt()` only with `asks_first`. That says that it does nothing
        before its last question, so the claim is released for the resume.
        """
        attempt = self._attempt(name, key, asks_first)
        self._mode.block_on(self._claim(attempt))
        if not attempt.won:
            return cast(T, attempt.earlier_result)
        try:
            result = perform()
        except BaseException as error:
            self._mode.block_on(self._fail(attempt, error))
            raise
        self._mode.block_on(self._finish(attempt, result))
        return result

    async def arun(
        self,
        name: str,
        perform: Callable[[], Awaitable[T]],
        *,
        key: str | None = None,
        asks_first: bool = False,
    ) -> T:
        self._mode.expect(is_async=True)
        attempt = self._attempt(name, key, asks_first)
        await self._claim(attempt)
        if not attempt.won:
            return cast(T, attempt.earlier_result)
        try:
            result = await perform()
        except BaseException as error:
            await self._mode.uninterrupted(self._fail(attempt, error))
            raise
        await self._mode.uninterrupted(self._finish(attempt, result))
        return result

    @asynccontextmanager
    async def _guarding(self, call: Call) -> AsyncIterator[None]:
        await self._recognise(call)
        async with self._tracking(call):
            yield

    def _attempt(self, name: str, key: str | None, asks_first: bool) -> _Attempt:
        if key is None:
            return _Attempt(name, asks_first, self._this_effect(name))
        thread_id = node_config().get("configurable", {}).get("thread_id")
        thread_id = None if thread_id is None else str(thread_id)
        return _Attempt(name, asks_first, None, business_key(name, key), thread_id)

    async def _claim(self, attempt: _Attempt) -> None:
        if attempt.effect:
            key = await self._key_of(attempt.effect)
            attempt.description, attempt.follows_edit = key.description, key.follows_edit
            attempt.thread_id = attempt.effect.run.call.thread_id

        async def is_settled() -> bool:
            return await self._database.run(lambda session: self._try_claim(session, attempt))

        if not await poll(self._mode, is_settled, self._wait_seconds):
            raise _unavailable(attempt, "is still running, or died")

    async def _try_claim(self, session: Session, attempt: _Attempt) -> bool:
        """False while an earlier run may still give a result."""
        for (backend_pid,) in await session.query_alone(
            _CLAIM,
            id=attempt.id,
            thread_id=attempt.thread_id,
            effect=attempt.description,
            token=attempt.token,
        ):
            self._database.note_backend(session, backend_pid)
            attempt.won, attempt.answers_before = True, answers_used(attempt.config)
            return True
        for token, raised, finished, answers, *result in await session.query_alone(
            _FIRST_RUN, id=attempt.id
        ):
            if token is None and attempt.follows_edit:  # Such a claim has no origin on record.
                raise ambiguous(attempt.name, "the turn has claimed it, and has been edited")
            if result[1] is not None:
                attempt.earlier_result = self._serde.loads_typed((result[0], result[1]))
                # Or the node's next question would get an answer that was meant for `perform`.
                pass_over_answers(attempt.config, answers)
                return True
            if finished:
                raise _unavailable(attempt, "has run, but its result was erased or never stored")
            if raised:
                raise _unavailable(attempt, "raised an error, and may or may not have happened")
        return False

    async def _finish(self, attempt: _Attempt, result: Any) -> None:
        result_type: str | None
        blob: bytes | None
        try:
            result_type, blob = self._serde.dumps_typed(result)
        except (TypeError, ValueError):
            _log.warning("claim %s cannot store a %s; repeats raise", attempt.id, type(result))
            result_type, blob = None, None
        used = answers_used(attempt.config) - attempt.answers_before if attempt.asks_first else 0
        await self._record(attempt, _FINISH, type=result_type, result=blob, answers_used=used)

    async def _fail(self, attempt: _Attempt, error: BaseException) -> None:
        is_question = isinstance(error, GraphInterrupt)
        if is_question and attempt.asks_first:
            await self._database.query(_RELEASE, id=attempt.id, token=attempt.token)
            return
        _doubt_the_next(attempt)
        await self._record(attempt, _MARK_RAISED, token=attempt.token)
        if is_question:
            raise RuntimeError(
                f"effect {attempt.name!r} called interrupt(), and its resume could not run it "
                "again: ask before Claim.run, or pass asks_first=True if it acts only after asking"
            ) from error

    async def _record(self, attempt: _Attempt, statement: str, **values: Any) -> None:
        """The effect has run, so trouble with its record must not hide its outcome."""
        try:
            await self._database.query(statement, id=attempt.id, **values)
        except psycopg.Error:
            _log.warning("claim %s ran, but its end was not recorded", attempt.id, exc_info=True)


def _doubt_the_next(attempt: _Attempt) -> None:
    """If the app catches the error and calls again, that may be its own retry loop."""
    if attempt.effect:
        attempt.effect.step.doubts[attempt.name] = "the one before it failed, and was caught"


def _unavailable(attempt: _Attempt, what: str) -> ResultUnavailable:
    _doubt_the_next(attempt)
    return ResultUnavailable(f"effect {attempt.name!r} {what} (claim {attempt.id})")
