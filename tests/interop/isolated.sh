#!/usr/bin/env bash
# Runs a command in a new network namespace that has only loopback.
set -euo pipefail
# Root needs no user namespace, and in one tcpdump has no other user to drop its privileges to.
if ((EUID == 0)); then user=(); else user=(--map-root-user); fi
exec unshare "${user[@]}" --net sh -ec 'ip link set lo up; exec "$@"' sh "$@"
