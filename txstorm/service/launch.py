"""boot.py's second half: makes the process a Python worker, a JVM worker or an idle slot."""

import gc
import os
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from io import TextIOWrapper
from typing import Any, cast

import msgspec

from txstorm.cluster.storm import resources
from txstorm.cluster.storm.manifest import Manifest
from txstorm.cluster.storm.slot import Slot
from txstorm.cluster.storm.supervised.heartbeat import Heartbeat
from txstorm.cluster.storm.supervised.statistics import expire_windows
from txstorm.cluster.storm.supervised.zookeeper import (
    ZOOKEEPER_ERRORS,
    ClusterState,
    Placement,
    report_start_error,
)
from txstorm.config import Settings
from txstorm.errors import TxStormError

_ENVIRONMENT = "topology.environment"
_CUT_SHORT = (
    "the input had ended, but a worker died before its components' cleanup was over: "
    "results may hold gaps"
)


def launch(slot: Slot, java_command: Sequence[str]) -> list[str]:
    """Returns twistd's arguments for a Python worker, or none if the slot is to have no worker."""
    conf, manifest = slot.read_conf(), Manifest.read(slot)
    try:
        state = ClusterState.connect(slot, conf)
    except TxStormError as error:
        sys.exit(str(error))
    with closing(state):
        placement = state.read_placement()
        if placement is None:
            return []  # It has been reassigned already.
        if state.is_finished():
            if state.was_cut_short(placement.executors):
                error_component = manifest.error_component(placement.executors)
                report_start_error(slot, error_component, _CUT_SHORT, placement.address.host)
            _stay_idle(slot, conf, state, placement)
            return []
        python = manifest.python_components(placement.executors)
        java = manifest.java_components(placement.executors)
        if python and java:
            slot.beat()
            slot.capture_output()
            complaint = _complain_of_both(placement, python, java)
            print(f"txstorm: {complaint}", file=sys.stderr)
            report_start_error(slot, python[0], complaint, placement.address.host)
            return []
    if manifest.java_tasks and not python:
        os.execvp(java_command[0], list(java_command))
    return _prepare_for_worker(slot, conf, manifest)


def _complain_of_both(placement: Placement, python: Sequence[str], java: Sequence[str]) -> str:
    executors = sum(map(len, placement.assignment.executors.values()))
    return (
        f"the slot {placement.address} was given both Python components ({', '.join(python)}) and "
        f"Java ones ({', '.join(java)}), and no worker can run both: make {executors} slots free "
        f"for this topology, one for each executor, and rebalance it with --workers {executors}; "
        "or submit it to a cluster with the resource-aware scheduler"
    )


def _prepare_for_worker(slot: Slot, conf: Mapping[str, Any], manifest: Manifest) -> list[str]:
    slot.beat_for_start()
    slot.capture_output()
    description = slot.path("slot.json")
    description.write_bytes(msgspec.json.encode(slot))
    for name, value in (conf.get(_ENVIRONMENT) or {}).items():
        os.environ.setdefault(name, value)  # Debian's /bin/sh drops a name such as `my.key`.
    for name, value in manifest.settings.get(_ENVIRONMENT, {}).items():
        if not (name + value).isascii():
            os.environ[name] = value
    resources.restore_files(slot, manifest)
    resources.link_blobs(slot, conf)
    resources.offer_commands(slot)
    # These two are for the processes that components start.
    search_path = str(slot.path("resources", "site-packages")), os.environ.get("PYTHONPATH")
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, search_path))
    if "PYTHONIOENCODING" not in os.environ:
        os.environ["PYTHONIOENCODING"] = "utf-8:backslashreplace"
        for stream in sys.stdout, sys.stderr:
            cast(TextIOWrapper, stream).reconfigure(encoding="utf-8", errors="backslashreplace")
    os.chdir(slot.path("resources", "app"))
    return [*manifest.reactor_options, "storm-worker", "--slot", str(description)]


def _stay_idle(
    slot: Slot, conf: Mapping[str, Any], state: ClusterState, placement: Placement
) -> None:
    """Hold the slot of a topology whose input has ended. Storm restarts whatever exits."""
    gc.enable()
    slot.capture_output()
    print("txstorm: the topology has finished, so this slot is idle until it is killed", flush=True)
    heartbeat = Heartbeat(slot, conf)
    heartbeat.executors = placement.executors
    heartbeat.log_in(state)
    heartbeat.start()
    while True:
        time.sleep(conf.get("task.refresh.poll.secs") or Settings().refresh_interval)
        with suppress(*ZOOKEEPER_ERRORS):
            latest = state.read_placement()
            if latest is None or latest.executors != placement.executors:
                return
            statistics = state.read_statistics()
            if statistics and expire_windows(statistics, time.time()):
                state.write_statistics(statistics)
