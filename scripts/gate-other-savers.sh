#!/usr/bin/env bash
# Runs `thawline gate` on a published saver, against a throwaway local server or folder.
#
#   scripts/gate-other-savers.sh SAVER [GATE OPTIONS]
#   scripts/gate-other-savers.sh SAVER --by-hand      runs docs/other_saver_findings.py instead
#
# SAVER                          langgraph-checkpoint-...         Also needs
# mongodb                        mongodb                          mongod
# mysql, mysql_async             mysql[pymysql,aiomysql]          pymysql<1.2, mariadbd, mariadb-install-db
# plainredis, plainredis_async   plainredis                       redis-server
# pg8000                         postgres-pg8000                  Python 3.12; by hand, an empty database in $DSN
# lmdb                           lmdb
# objectstorage                  objectstorage
# sqlite_async                   sqlite
set -euo pipefail

saver=${1:-}
here=$(dirname "$0")
SAVER_DATA=$(mktemp -d)
export SAVER_DATA
data=$SAVER_DATA server=
trap '[[ -z $server ]] || { kill "$server"; wait "$server" || true; }; rm -rf "$data"' EXIT

case $saver in
mongodb)
    MONGODB_PORT=$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
    export MONGODB_PORT
    mongod --dbpath "$data" --bind_ip 127.0.0.1 --port "$MONGODB_PORT" --nounixsocket >"$data/log" 2>&1 &
    server=$! ready="Waiting for connections"
    ;;
mysql | mysql_async)
    options=(--no-defaults "--datadir=$data/db" "--user=$(id -un)")
    mariadb-install-db "${options[@]}" --skip-test-db >"$data/install" 2>&1 || { cat "$data/install" >&2; exit 3; }
    echo "CREATE DATABASE gate CHARACTER SET utf8mb4;" >"$data/init.sql"
    mariadbd "${options[@]}" --skip-networking "--socket=$data/socket" "--init-file=$data/init.sql" \
        --innodb-flush-log-at-trx-commit=0 >"$data/log" 2>&1 &
    server=$! ready="ready for connections"
    ;;
plainredis | plainredis_async)
    redis-server --port 0 --unixsocket "$data/socket" --dir "$data" --save "" >"$data/log" 2>&1 &
    server=$! ready="ready to accept connections"
    ;;
pg8000 | lmdb | objectstorage | sqlite_async) ;;
*)
    sed -n '4,14s/^# \{0,1\}//p' "$0" >&2
    exit 2
    ;;
esac
shift

until [[ -z $server ]] || grep -qis "$ready" "$data/log"; do
    kill -0 "$server" 2>/dev/null || { server=; cat "$data/log" >&2; exit 3; }
    sleep 0.2
done
if [[ ${1:-} == --by-hand ]]; then
    PYTHONPATH=$here python3 "$here/../docs/other_saver_findings.py" "$saver"
else
    thawline gate --saver "$here/other_savers.py:$saver" "$@"
fi
