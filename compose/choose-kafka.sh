#!/bin/sh
# Links `libs` to the Kafka that formatted the volume, then runs its arguments.
# 4.3.1 can leave a transaction hanging (KAFKA-20734), but 4.2.2 can't open its volumes.
set -eu

if [ ! -f "$KAFKA_LOG_DIRS/meta.properties" ]; then
    echo 4.2.2 >"$KAFKA_LOG_DIRS/version"
fi
if [ -f "$KAFKA_LOG_DIRS/version" ]; then
    version=$(cat "$KAFKA_LOG_DIRS/version")
else
    version=4.3.1
    echo "Warning: this volume stays on Kafka 4.3.1, which can leave a transaction hanging." \
        "'agents-stream repair' ends one. A new volume runs 4.2.2." >&2
fi
ln -sfn "libs-$version" "$(dirname "$0")/libs"
exec "$@"
