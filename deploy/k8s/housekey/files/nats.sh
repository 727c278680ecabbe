#!/bin/sh
# Starts the bundled NATS. SIGHUP makes it read a renewed certificate.
while sleep 3600; do kill -HUP $$; done &
exec /usr/sbin/nats-server --config /config/nats.conf
