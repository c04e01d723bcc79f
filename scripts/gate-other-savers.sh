#!/usr/bin/env bash
# Runs `thawline gate` on the published MongoDB or MySQL saver, against a throwaway local server.
#
#   scripts/gate-other-savers.sh mongodb|mysql [GATE OPTIONS]
#
# mongodb needs mongod on the PATH, and langgraph-checkpoint-mongodb.
# mysql needs mariadbd and mariadb-install-db, langgraph-checkpoint-mysql[pymysql] and pymysql<1.2.
set -euo pipefail

saver=${1:-}
[[ $saver == mongodb || $saver == mysql ]] || { echo "usage: $0 mongodb|mysql [OPTIONS]" >&2; exit 2; }
shift
data=$(mktemp -d)
server=
trap '[[ -z $server ]] || { kill "$server"; wait "$server" || true; }; rm -rf "$data"' EXIT

if [[ $saver == mongodb ]]; then
    MONGODB_PORT=$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
    export MONGODB_PORT
    mongod --dbpath "$data" --bind_ip 127.0.0.1 --port "$MONGODB_PORT" --nounixsocket >"$data/log" 2>&1 &
    server=$! ready="Waiting for connections"
else
    export MYSQL_SOCKET=$data/socket
    options=(--no-defaults "--datadir=$data/db" "--user=$(id -un)")
    mariadb-install-db "${options[@]}" --skip-test-db >"$data/install" 2>&1 || { cat "$data/install" >&2; exit 3; }
    echo "CREATE DATABASE gate CHARACTER SET utf8mb4;" >"$data/init.sql"
    mariadbd "${options[@]}" --skip-networking "--socket=$MYSQL_SOCKET" "--init-file=$data/init.sql" \
        --innodb-flush-log-at-trx-commit=0 >"$data/log" 2>&1 &
    server=$! ready="ready for connections"
fi

until grep -qs "$ready" "$data/log"; do
    kill -0 "$server" 2>/dev/null || { server=; cat "$data/log" >&2; exit 3; }
    sleep 0.2
done
thawline gate --saver "$(dirname "$0")/other_savers.py:$saver" "$@"
