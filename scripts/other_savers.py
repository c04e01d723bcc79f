"""Factories for the published MongoDB and MySQL savers. gate-other-savers.sh starts the servers."""

import os


def mongodb():
    from langgraph.checkpoint.mongodb import MongoDBSaver
    from pymongo import MongoClient

    # The default monitor waits on its socket for ten seconds, and would keep all calls waiting.
    port = int(os.environ["MONGODB_PORT"])
    return MongoDBSaver(MongoClient("127.0.0.1", port, serverMonitoringMode="poll"))


def mysql():
    import pymysql
    from langgraph.checkpoint.mysql.pymysql import PyMySQLSaver

    socket = os.environ["MYSQL_SOCKET"]
    return PyMySQLSaver(pymysql.connect(unix_socket=socket, database="gate", autocommit=True))
