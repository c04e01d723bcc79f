"""Starts a Redis for one command, and puts it back before each run."""

import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing

from thawline.fuzz.errors import InternalError, UsageError
from thawline.fuzz.postgres.server import supervised
from thawline.fuzz.redis.resp import Client

BOOKKEEPING = 16
"""The database after the usual sixteen, in which the virtual time limits are kept."""

_PROGRAMS = ("redis-server", "valkey-server")
_DUMP = f"""
local found = {{}}
for db = 0, {BOOKKEEPING - 1} do
    redis.call('SELECT', db)
    for _, key in ipairs(redis.call('KEYS', '*')) do
        if redis.call('PTTL', key) < 0 then
            table.insert(found, {{db, key, redis.call('DUMP', key)}})
        end
    end
end
return found
"""


class RedisServer:
    """The driver's hold on a Redis that it has started. It never touches any other."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._client = Client(path)
        self._remembered: list[list[bytes]] = []

    def remember(self) -> None:
        """What the app has set up for good, such as a consumer group, outlasts each reset."""
        self._remembered = self._client.ask("EVAL", _DUMP, 0)

    def reset(self) -> None:
        self._client.ask("FLUSHALL")
        self._client.ask("CONFIG", "RESETSTAT")
        for database, key, content in self._remembered:
            self._client.ask("SELECT", database)
            self._client.ask("RESTORE", key, 0, content)

    def expired_by_real_time(self) -> bool:
        return b"\nexpired_keys:0" not in self._client.ask("INFO", "stats")

    def close(self) -> None:
        self._client.close()


def find_redis() -> str | None:
    return next(filter(None, map(shutil.which, _PROGRAMS)), None)


@asynccontextmanager
async def redis_server() -> AsyncIterator[RedisServer]:
    if (program := find_redis()) is None:
        raise UsageError(
            "{redis} needs redis-server, which is not installed:"
            " try `apt install redis-server` or `brew install redis`"
        )
    async with supervised(
        InternalError, "Redis", job="redis", program=program, databases=str(BOOKKEEPING + 1)
    ) as path:
        with closing(RedisServer(path)) as server:
            yield server
