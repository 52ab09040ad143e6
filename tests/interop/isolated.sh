#!/usr/bin/env bash
# Runs a command in a new network namespace that has only loopback.
set -euo pipefail
# Others keep their own id in a user namespace. As root there, tcpdump would fail to change user.
if ((EUID == 0)); then user=(); else user=(--map-current-user --keep-caps); fi
exec unshare "${user[@]}" --net sh -ec 'ip link set lo up; exec "$@"' sh "$@"
