"""Each form that `--saver FUNC` can take, savers that are unusable, and savers with ownership."""

import copy
from contextlib import asynccontextmanager

import psycopg
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from psycopg.rows import dict_row

from thawline.guards import Fence

OPTIONS = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}

context_manager = PostgresSaver.from_conn_string


def gives_async_context_manager(dsn):
    return AsyncPostgresSaver.from_conn_string(dsn)


class _SyncOnly(InMemorySaver):
    aget_tuple = BaseCheckpointSaver.aget_tuple


def __getattr__(name):
    if name != "registered":
        raise AttributeError(name)
    from langgraph.checkpoint.conformance import checkpointer_test

    @checkpointer_test(name="sync only")
    async def registered():
        yield _SyncOnly()

    return registered


def raises():
    raise OSError("no such server")


def hollow():
    return BaseCheckpointSaver()


def fenced(dsn):
    connection = psycopg.connect(dsn, **OPTIONS)
    return Fence(connection).wrap(PostgresSaver(connection))


class Superseded(Exception):
    is_stale_write_owner_error = True


class _Owned(AsyncPostgresSaver):
    token = None
    lock_clause = ""

    async def setup(self):
        await super().setup()
        await self.conn.execute(
            "CREATE TABLE IF NOT EXISTS owners (thread text PRIMARY KEY, token int)"
        )

    async def aclaim_write_ownership(self, thread_id):
        claim = (
            "INSERT INTO owners VALUES (%s, 1) ON CONFLICT (thread)"
            " DO UPDATE SET token = owners.token + 1 RETURNING token"
        )
        writer = copy.copy(self)
        writer.token = (await (await self.conn.execute(claim, [thread_id])).fetchone())["token"]
        writer.supports_pipeline = False
        return writer

    @asynccontextmanager
    async def _as_owner(self, config):
        async with self.conn.transaction():
            query = f"SELECT token FROM owners WHERE thread = %s {self.lock_clause}"
            found = await self.conn.execute(query, [config["configurable"]["thread_id"]])
            if self.token and await found.fetchone() != {"token": self.token}:
                raise Superseded
            yield

    async def aput(self, config, *args):
        async with self._as_owner(config):
            return await super().aput(config, *args)

    async def aput_writes(self, config, *args):
        async with self._as_owner(config):
            await super().aput_writes(config, *args)


async def checks_then_writes(dsn):
    return _Owned(await psycopg.AsyncConnection.connect(dsn, **OPTIONS))


async def checks_under_a_lock(dsn):
    saver = await checks_then_writes(dsn)
    saver.lock_clause = "FOR SHARE"
    return saver


def gives_tuples():
    class GivesTuples(InMemorySaver):
        def get_tuple(self, config):
            found = super().get_tuple(config)
            if found and (updated := found.checkpoint["updated_channels"]):
                found.checkpoint["updated_channels"] = tuple(updated)
            return found

    return GivesTuples()
