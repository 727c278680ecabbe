#!/bin/sh
# Starts the bundled PostgreSQL. Its superuser has no password and is reached only by the pod's own socket.
set -eu
export PATH=/opt/programs/bin:$PATH PGDATA=/data/postgresql PGHOST=/tmp PGUSER=postgres
if [ ! -d "$PGDATA" ]; then
  rm -rf "$PGDATA.new"
  initdb --pgdata "$PGDATA.new" --username postgres --encoding UTF8 --locale C.UTF-8 --data-checksums >/dev/null
  mv "$PGDATA.new" "$PGDATA"
fi
chmod 700 "$PGDATA"
rm -f "$PGDATA/postmaster.pid"
printf 'local all postgres trust\nhostssl housekey all all scram-sha-256\n' >"$PGDATA/pg_hba.conf"

pg_ctl start --wait --timeout 3600 --silent --options "-h '' -k /tmp"
psql -Atc "SELECT 1 FROM pg_database WHERE datname = 'housekey'" | grep -q 1 || createdb housekey
PGOPTIONS='-c client_min_messages=warning' psql --quiet --file /config/roles.sql housekey
pg_ctl stop --wait --timeout 3600 --silent

# An error's statement and details may quote a user's text, so they are not logged.
postgres -h '*' -k /tmp -c max_connections="$MAX_CONNECTIONS" -c shared_buffers=256MB \
  -c ssl=on -c ssl_cert_file=/tls/tls.crt -c ssl_key_file=/tls/tls.key \
  -c log_min_error_statement=panic -c log_error_verbosity=terse &
server=$!
# SIGINT is its fast shutdown, and SIGHUP makes it read a renewed certificate.
trap 'kill -INT $server; wait $server; exit' TERM
while sleep 3600; do kill -HUP $server; done &
wait $server
