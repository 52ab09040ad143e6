#!/usr/bin/env bash
# Runs a command in a new network namespace that has only loopback.
set -euo pipefail
exec unshare --map-root-user --net sh -ec 'ip link set lo up; exec "$@"' sh "$@"
