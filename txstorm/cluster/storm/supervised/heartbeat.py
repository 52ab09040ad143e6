"""Tells Storm each second that a slot is alive, and which processes it has."""

import os
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from math import inf
from pathlib import Path
from typing import Any

from twisted.logger import Logger

from txstorm.cluster.storm.slot import Slot
from txstorm.cluster.storm.thrift import CallError, ThriftError, connect, storm

INTERVAL = 1.0
CALL_TIMEOUT = 2.0
_CALL_ERRORS = (OSError, ThriftError, CallError)

_log = Logger()


class Heartbeat:
    """Beats from a thread, so that a slow import does not get the worker killed.

    A thread would also beat for a worker whose reactor is stuck. So the main thread holds a lease,
    and the beats stop unless it calls `renew` in time.
    """

    def __init__(
        self, slot: Slot, conf: Mapping[str, Any], now: Callable[[], float] = time.monotonic
    ) -> None:
        self.executors: Sequence[range] = ()
        self._slot = slot
        self._seeds = [(host, conf["nimbus.thrift.port"]) for host in conf["nimbus.seeds"]]
        self._now = now
        self._renewed_until = inf
        self._trouble = ""

    def start(self) -> None:
        threading.Thread(target=self._beat_until_exit, name="heartbeat", daemon=True).start()

    def renew(self, seconds: float) -> None:
        """Extend the main thread's lease to `seconds` from now."""
        self._renewed_until = self._now() + seconds

    def beat(self) -> None:
        trouble = self._try_to_beat()
        if trouble and trouble.partition("\n")[0] != self._trouble:
            _log.warn("{trouble}", trouble=trouble)
        self._trouble = trouble.partition("\n")[0]

    def _beat_until_exit(self) -> None:
        while True:
            self.beat()
            with suppress(OSError):  # The beat has complained of the folder.
                record_children(self._slot)
            time.sleep(INTERVAL)

    def _try_to_beat(self) -> str:
        if self._now() > self._renewed_until:
            frame = sys._current_frames().get(threading.main_thread().ident or 0)
            stack = "".join(traceback.format_stack(frame))
            return f"The main thread is stuck, so the Supervisor will restart the worker\n{stack}"
        try:
            self._slot.beat(self.executors)
        except OSError as error:
            return f"Cannot write the heartbeat: {error.strerror}"
        infos = [storm.ExecutorInfo(tasks[0], tasks[-1]) for tasks in self.executors]
        beat = storm.SupervisorWorkerHeartbeat(self._slot.topology_id, infos, int(time.time()))
        # This call only shows that the Supervisor is there to pass the file on.
        with suppress(*_CALL_ERRORS):
            _send(beat, "127.0.0.1", self._slot.supervisor_port)
            return ""
        for seed in self._seeds:
            with suppress(*_CALL_ERRORS):
                with connect(*seed, CALL_TIMEOUT) as call:
                    leader = call("getLeader")
                _send(beat, leader.host, leader.port)
                return "The Supervisor is out of reach: beating to Nimbus instead"
        return "Both the Supervisor and Nimbus are out of reach"


def _send(beat: Any, host: str, port: int) -> None:
    with connect(host, port, CALL_TIMEOUT) as call:
        call("sendSupervisorWorkerHeartbeat", beat)


def record_children(slot: Slot) -> None:
    """List the processes that components start, so that the Supervisor ends them with the worker.

    Those that have ended are taken off the list, since their pids will be reused.
    """
    listed = {path.name for path in slot.path("pids").iterdir()}
    running = set(_family(str(os.getpid())))
    for pid in running - listed:
        slot.path("pids", pid).touch()
    for pid in listed - running:
        slot.path("pids", pid).unlink()


def _family(pid: str) -> Iterator[str]:
    yield pid
    with suppress(OSError):  # It has just ended, or this is not Linux.
        for thread in list(Path("/proc", pid, "task").iterdir()):
            with suppress(OSError):
                for child in (thread / "children").read_text().split():
                    yield from _family(child)
