"""Patches to PostgresSaver, wrong and harmless, for measuring `thawline gate`.

Each name in WRONG, HARMLESS and UPGRADES is a factory: `--saver bench/gate_patches.py:NAME`.
"""

import json
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from copy import deepcopy
from functools import cached_property
from itertools import islice

import psycopg
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from psycopg.rows import dict_row

TABLES = ("checkpoints", "checkpoint_blobs", "checkpoint_writes")
WRONG, HARMLESS = [], []
UPGRADES = []
"""Sound by themselves, and wrong after the stock saver."""


def connect(dsn):
    return psycopg.connect(dsn, autocommit=True, prepare_threshold=0, row_factory=dict_row)


def patch(group):
    def register(saver_class):
        def make(dsn):
            saver = saver_class(connect(dsn))
            saver.dsn = dsn
            return saver

        group.append(saver_class.__name__)
        return make

    return register


def thread_of(config):
    return config["configurable"]["thread_id"]


@patch(WRONG)
class DeleteForgetsBlobs(PostgresSaver):
    def delete_thread(self, thread_id):
        with self._cursor(pipeline=True) as cur:
            for table in ("checkpoints", "checkpoint_writes"):
                cur.execute(f"DELETE FROM {table} WHERE thread_id = %s", [thread_id])


@patch(WRONG)
class DeleteWithoutTransaction(PostgresSaver):
    def delete_thread(self, thread_id):
        with self._cursor() as cur:
            for table in TABLES:
                cur.execute(f"DELETE FROM {table} WHERE thread_id = %s", [thread_id])


@patch(WRONG)
class DeleteByPattern(PostgresSaver):
    def delete_thread(self, thread_id):
        with self._cursor(pipeline=True) as cur:
            for table in TABLES:
                cur.execute(f"DELETE FROM {table} WHERE thread_id LIKE %s", [thread_id])


@patch(WRONG)
class ReadInTwoStatements(PostgresSaver):
    def get_tuple(self, config):
        if (found := super().get_tuple(config)) is None:
            return None
        again = super().get_tuple(found.config)
        return found._replace(pending_writes=again.pending_writes if again else [])


@patch(WRONG)
class CountedVersions(PostgresSaver):
    def get_next_version(self, current, channel):
        return f"{int(current or 0) + 1:032}"


@patch(WRONG)
class UnpaddedVersions(PostgresSaver):
    def get_next_version(self, current, channel):
        return super().get_next_version(current, channel).lstrip("0")


@patch(WRONG)
class FilterAfterLimit(PostgresSaver):
    def list(self, config, *, filter=None, **query):
        if config is None:
            yield from super().list(config, filter=filter, **query)
            return
        for found in super().list(config, **query):
            if all(found.metadata.get(key) == value for key, value in (filter or {}).items()):
                yield found


@patch(WRONG)
class DefaultLimit(PostgresSaver):
    def list(self, config, *, limit=None, **query):
        return super().list(config, limit=100 if limit is None else limit, **query)


@patch(WRONG)
class InclusiveBefore(PostgresSaver):
    def _search_where(self, *args, **kwargs):
        where, values = super()._search_where(*args, **kwargs)
        return where.replace("checkpoint_id <", "checkpoint_id <="), values


@patch(WRONG)
class LastWriteWins(PostgresSaver):
    INSERT_CHECKPOINT_WRITES_SQL = PostgresSaver.UPSERT_CHECKPOINT_WRITES_SQL


@patch(WRONG)
class WritesNeedCheckpoint(PostgresSaver):
    def put_writes(self, config, writes, task_id, task_path=""):
        if self.get_tuple(config):
            super().put_writes(config, writes, task_id, task_path)


@patch(WRONG)
class SwallowedErrors(PostgresSaver):
    def put_writes(self, config, writes, task_id, task_path=""):
        with suppress(psycopg.OperationalError):
            super().put_writes(config, writes, task_id, task_path)


@patch(WRONG)
class WritesInChunks(PostgresSaver):
    def put_writes(self, config, writes, task_id, task_path=""):
        for end in range(100, len(writes) + 100, 100):
            super().put_writes(config, writes[:end], task_id, task_path)


@patch(WRONG)
class ScratchOnTheSaver(PostgresSaver):
    def put_writes(self, config, writes, task_id, task_path=""):
        self.task_id = task_id
        super().put_writes(config, writes, task_id, task_path)

    def _dump_writes(self, thread_id, ns, checkpoint_id, task_id, task_path, writes):
        self.conn.execute("SELECT 1")
        return super()._dump_writes(thread_id, ns, checkpoint_id, self.task_id, task_path, writes)


class _JsonFirst(JsonPlusSerializer):
    def dumps_typed(self, value):
        try:
            return "plain", json.dumps(value).encode()
        except TypeError:
            return super().dumps_typed(value)

    def loads_typed(self, data):
        return json.loads(data[1]) if data[0] == "plain" else super().loads_typed(data)


@patch(WRONG)
class JsonWherePossible(PostgresSaver):
    serde = _JsonFirst()


@patch(WRONG)
class LockLeftByList(PostgresSaver):
    def list(self, config, **query):
        found = [*super().list(config, **query)]
        self.lock.acquire()
        yield from found
        self.lock.release()


@patch(WRONG)
class SetupClearsWrites(PostgresSaver):
    def setup(self):
        super().setup()
        self.conn.execute("DELETE FROM checkpoint_writes")


@patch(WRONG)
class LocksInTwoOrders(PostgresSaver):
    @contextmanager
    def _locked(self, *keys):
        with connect(self.dsn) as connection:
            for key in keys:
                connection.execute("SELECT pg_advisory_lock(%s)", [key])
            yield
            connection.execute("SELECT pg_advisory_unlock_all()")

    def put(self, *args):
        with self._locked(1, 2):
            return super().put(*args)

    def put_writes(self, config, writes, task_id, task_path=""):
        with self._locked(2, 1):
            super().put_writes(config, writes, task_id, task_path)


@patch(WRONG)
class DropsAnswers(PostgresSaver):
    def put_writes(self, config, writes, task_id, task_path=""):
        if kept := [write for write in writes if write[0] not in ("__resume__", "__interrupt__")]:
            super().put_writes(config, kept, task_id, task_path)


@patch(WRONG)
class CachesById(PostgresSaver):
    """A checkpoint never changes, but its writes do."""

    cache = cached_property(lambda self: {})

    def get_tuple(self, config):
        key = repr(config["configurable"])
        if "checkpoint_id" not in config["configurable"]:
            return super().get_tuple(config)
        self.cache[key] = self.cache.get(key) or super().get_tuple(config)
        return deepcopy(self.cache[key])

    @contextmanager
    def _cursor(self, *, pipeline=False):
        with super()._cursor(pipeline=pipeline) as cur:
            yield cur
        if pipeline:
            self.cache.clear()


@patch(WRONG)
class WritesBehind(PostgresSaver):
    waiting = cached_property(lambda self: [])

    def put_writes(self, config, writes, task_id, task_path=""):
        self.waiting.append((config, writes, task_id, task_path))

    def _cursor(self, **options):
        batch, self.waiting = self.waiting, []
        for arguments in batch:
            super().put_writes(*arguments)
        return super()._cursor(**options)


@patch(WRONG)
class PutsInTheBackground(PostgresSaver):
    writer = cached_property(lambda self: ThreadPoolExecutor(1))

    def put(self, config, checkpoint, *args):
        self.writer.submit(super().put, config, checkpoint, *args)
        return {"configurable": config["configurable"] | {"checkpoint_id": checkpoint["id"]}}


@patch(WRONG)
class SkipsEmptyValues(PostgresSaver):
    def _dump_blobs(self, thread, ns, values, versions):
        filled = {name: value for name, value in values.items() if value not in ([], {})}
        return super()._dump_blobs(thread, ns, filled, versions)


@patch(WRONG)
class DeletesOnlyTheRoot(PostgresSaver):
    def delete_thread(self, thread_id):
        with self._cursor(pipeline=True) as cur:
            for table in TABLES:
                where = "thread_id = %s AND checkpoint_ns = ''"
                cur.execute(f"DELETE FROM {table} WHERE {where}", [thread_id])


@patch(WRONG)
class ChecksThenInserts(PostgresSaver):
    UPSERT_CHECKPOINT_BLOBS_SQL = """
        INSERT INTO checkpoint_blobs (thread_id, checkpoint_ns, channel, version, type, blob)
        SELECT * FROM (VALUES (%s, %s, %s, %s, %s, %s::bytea)) new (t, n, c, v, type, blob)
        WHERE NOT EXISTS (SELECT FROM checkpoint_blobs
            WHERE (thread_id, checkpoint_ns, channel, version) = (t, n, c, v))
    """


@patch(WRONG)
class KeepsFifty(PostgresSaver):
    def put(self, config, *args):
        saved = super().put(config, *args)
        with self._cursor() as cur:
            cur.execute(
                "DELETE FROM checkpoints WHERE ctid IN (SELECT ctid FROM checkpoints"
                " WHERE thread_id = %s ORDER BY checkpoint_id DESC OFFSET 50)",
                [thread_of(config)],
            )
        return saved


@patch(WRONG)
class OneWritePerChannel(PostgresSaver):
    def put_writes(self, config, writes, task_id, task_path=""):
        super().put_writes(config, list(dict(writes).items()), task_id, task_path)


@patch(WRONG)
class CutsLongNamespaces(PostgresSaver):
    def put(self, config, *args):
        ns = config["configurable"]["checkpoint_ns"][:100]
        return super().put(
            config | {"configurable": config["configurable"] | {"checkpoint_ns": ns}}, *args
        )


@patch(WRONG)
class SharesWhatItLoads(PostgresSaver):
    """Callers may change the values that they are given."""

    loaded = cached_property(lambda self: {})

    def _load_blobs(self, blobs):
        key = repr(blobs)
        self.loaded[key] = self.loaded.get(key) or super()._load_blobs(blobs)
        return self.loaded[key]


@patch(HARMLESS)
class ConnectsForEachCall(PostgresSaver):
    @contextmanager
    def _cursor(self, *, pipeline=False):
        with connect(self.dsn) as own, PostgresSaver(own)._cursor(pipeline=pipeline) as cur:
            yield cur


@patch(HARMLESS)
class RetriesSerializable(PostgresSaver):
    def __init__(self, connection):
        connection.execute("SET default_transaction_isolation = serializable")
        super().__init__(connection)
        self.supports_pipeline = False  # psycopg cannot leave a pipeline whose commit fails.

    def _retried(self, method, *args):
        while True:
            with suppress(psycopg.errors.SerializationFailure):
                return method(*args)

    def put(self, *args):
        return self._retried(super().put, *args)

    def put_writes(self, config, writes, task_id, task_path=""):
        self._retried(super().put_writes, config, writes, task_id, task_path)

    def delete_thread(self, thread_id):
        self._retried(super().delete_thread, thread_id)

    def prune(self, thread_ids, **options):
        self._retried(lambda: PostgresSaver.prune(self, thread_ids, **options))


@patch(HARMLESS)
class PagedByKey(PostgresSaver):
    def list(self, config, *, limit=None, before=None, **query):
        def pages(before):
            while page := [*PostgresSaver.list(self, config, before=before, limit=3, **query)]:
                yield from page
                before = page[-1].config

        # Only within one thread is a checkpoint's id unique.
        return (
            islice(pages(before), limit)
            if config
            else super().list(None, limit=limit, before=before, **query)
        )


@patch(HARMLESS)
class ExplicitTransactions(PostgresSaver):
    def __init__(self, conn):
        super().__init__(conn)
        self.supports_pipeline = False


@patch(HARMLESS)
class BlobsCommittedFirst(PostgresSaver):
    def put(self, config, checkpoint, metadata, new_versions):
        values, place = checkpoint["channel_values"], config["configurable"]
        big = {c: v for c, v in new_versions.items() if isinstance(values.get(c), list | dict)}
        with self._cursor(pipeline=True) as cur:
            rows = self._dump_blobs(place["thread_id"], place["checkpoint_ns"], values, big)
            cur.executemany(self.UPSERT_CHECKPOINT_BLOBS_SQL, rows)
        return super().put(config, checkpoint, metadata, new_versions)


@patch(HARMLESS)
class PollsForALock(PostgresSaver):
    def put_writes(self, config, writes, task_id, task_path=""):
        with connect(self.dsn) as connection:
            query = "SELECT pg_try_advisory_lock(hashtext(%s)) AS taken"
            while not connection.execute(query, [thread_of(config)]).fetchone()["taken"]:
                time.sleep(0.05)
            super().put_writes(config, writes, task_id, task_path)
            connection.execute("SELECT pg_advisory_unlock_all()")


@patch(HARMLESS)
class Reconnects(PostgresSaver):
    def put(self, *args):
        try:
            return super().put(*args)
        except psycopg.OperationalError:
            self.conn = connect(self.dsn)
            return super().put(*args)


class _AlwaysZipped(JsonPlusSerializer):
    def dumps_typed(self, value):
        kind, data = super().dumps_typed(value)
        return kind, zlib.compress(data)

    def loads_typed(self, data):
        return super().loads_typed((data[0], zlib.decompress(data[1])))


@patch(UPGRADES)
class UnmarkedCompression(PostgresSaver):
    serde = _AlwaysZipped()


@patch(UPGRADES)
class MigrationDropsPaths(PostgresSaver):
    MIGRATIONS = (*PostgresSaver.MIGRATIONS, "UPDATE checkpoint_writes SET task_path = ''")
