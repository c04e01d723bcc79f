"""Factories for published savers. gate-other-savers.sh gives each its server or folder."""

import os


def _path(name):
    return os.path.join(os.environ["SAVER_DATA"], name)


def sqlite():
    import sqlite3

    from langgraph.checkpoint.sqlite import SqliteSaver

    return SqliteSaver(sqlite3.connect(_path("db"), check_same_thread=False))


async def sqlite_async():
    import aiosqlite
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

    return AsyncSqliteSaver(await aiosqlite.connect(_path("db")))


def mongodb():
    from langgraph.checkpoint.mongodb import MongoDBSaver
    from pymongo import MongoClient

    return MongoDBSaver(MongoClient("127.0.0.1", int(os.environ["MONGODB_PORT"])))


def mysql():
    import pymysql
    from langgraph.checkpoint.mysql.pymysql import PyMySQLSaver

    connection = pymysql.connect(unix_socket=_path("socket"), database="gate", autocommit=True)
    return PyMySQLSaver(connection)


async def mysql_async():
    import aiomysql
    from langgraph.checkpoint.mysql.aio import AIOMySQLSaver

    connection = await aiomysql.connect(unix_socket=_path("socket"), db="gate", autocommit=True)
    return AIOMySQLSaver(connection)


def plainredis():
    from langgraph_checkpoint_plainredis import RedisSaver

    return RedisSaver(url=f"unix://{_path('socket')}")


async def plainredis_async():
    from langgraph_checkpoint_plainredis import AsyncRedisSaver

    return AsyncRedisSaver(url=f"unix://{_path('socket')}")


def pg8000(dsn):
    from langgraph_checkpoint_postgres_pg8000.pg8000_saver import Pg8000Saver
    from psycopg.conninfo import conninfo_to_dict
    from sqlalchemy import create_engine

    given = conninfo_to_dict(dsn)
    host, port = given["host"], int(given.get("port", 5432))
    options = {"user": given["user"], "password": given.get("password")}
    options["database"] = given["dbname"]
    if host.startswith("/"):
        options["unix_sock"] = f"{host}/.s.PGSQL.{port}"
    else:
        options |= {"host": host, "port": port}
    return Pg8000Saver(create_engine("postgresql+pg8000://", connect_args=options))


def lmdb():
    import lmdb
    from langgraph_checkpoint_lmdb import LMDBSaver

    return LMDBSaver(lmdb.open(_path("lmdb"), max_dbs=2, map_size=1 << 32))


def objectstorage():
    from langgraph_checkpoint_objectstorage import ObjectStorageSaver

    return ObjectStorageSaver.from_conn_string(f"file://{_path('objects')}")
