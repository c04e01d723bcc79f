"""At most once: an effect runs only for the caller that claims it first."""

import json
import logging
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any, TypeVar

import psycopg
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from thawline.guards._call import Call
from thawline.guards._database import Source
from thawline.guards._effects import Effect, EffectGuard, digest
from thawline.guards._saver import Saver

T = TypeVar("T")

_log = logging.getLogger("thawline.guards")

_CLAIM = """
    INSERT INTO thawline_claims AS claim (id, thread_id, effect, executed_at)
    VALUES (%(id)s, %(thread_id)s, %(effect)s, now())
    ON CONFLICT (id) DO UPDATE SET executed_at = now() WHERE claim.executed_at IS NULL
    RETURNING true
"""
_FINISH = """
    UPDATE thawline_claims SET finished_at = now(), result_type = %(type)s, result = %(result)s
    WHERE id = %(id)s
"""
_RESULT = "SELECT result_type, result FROM thawline_claims WHERE id = %(id)s AND result IS NOT NULL"


@dataclass(frozen=True)
class _Verdict:
    id: str
    won: bool
    earlier_result: Any = None


class Claim(EffectGuard):
    """Runs each effect at most once, whatever happens. A crash after the claim loses the effect.

    It refuses no call and does not keep a thread from forking.
    """

    _accepts_bare_answers = True

    def __init__(self, connection: Source) -> None:
        super().__init__(connection)
        self._serde: SerializerProtocol = JsonPlusSerializer()

    def wrap(self, saver: Saver) -> Saver:
        self._serde = saver.serde  # Results are encrypted if checkpoints are.
        return super().wrap(saver)

    def run(self, name: str, perform: Callable[[], T], *, key: str | None = None) -> T | None:
        """Call `perform`, unless the effect `name` was already claimed.

        A repeat gives the first run's result, or None if that is still running, raised or died.
        With a business `key` it works anywhere and holds across threads. Without one the key is
        the logical task, which needs the graph to be wrapped and run through this guard.
        """
        verdict = self._mode.block_on(self._claim(self._subject(name, key)))
        if not verdict.won:
            earlier: T | None = verdict.earlier_result
            return earlier
        result = perform()
        self._mode.block_on(self._finish(verdict.id, result))
        return result

    async def arun(
        self, name: str, perform: Callable[[], Awaitable[T]], *, key: str | None = None
    ) -> T | None:
        self._mode.expect(is_async=True)
        verdict = await self._claim(self._subject(name, key))
        if not verdict.won:
            earlier: T | None = verdict.earlier_result
            return earlier
        result = await perform()
        await self._finish(verdict.id, result)
        return result

    def _guarding(self, call: Call) -> AbstractAsyncContextManager[None]:
        return self._tracking(call)

    def _subject(self, name: str, key: str | None) -> Effect | str:
        return self._this_effect(name) if key is None else json.dumps([name, str(key)])

    async def _claim(self, subject: Effect | str) -> _Verdict:
        if isinstance(subject, Effect):
            description, thread_id = await self._describe(subject), subject.run.call.thread_id
        else:
            description, thread_id = subject, None
        claim_id = digest(description)
        async with self._database.session() as session:
            if await session.query(_CLAIM, id=claim_id, thread_id=thread_id, effect=description):
                return _Verdict(claim_id, won=True)
            rows = await session.query(_RESULT, id=claim_id)
        return _Verdict(claim_id, False, self._serde.loads_typed(rows[0]) if rows else None)

    async def _finish(self, claim_id: str, result: Any) -> None:
        """The effect has happened, so trouble with its record must not fail the node."""
        try:
            result_type, blob = self._serde.dumps_typed(result)
        except (TypeError, ValueError):
            _log.warning("claim %s cannot store a %s; repeats get None", claim_id, type(result))
            result_type, blob = self._serde.dumps_typed(None)
        try:
            await self._database.query(_FINISH, id=claim_id, type=result_type, result=blob)
        except psycopg.OperationalError:
            _log.warning("claim %s ran, but was not marked as finished", claim_id, exc_info=True)
