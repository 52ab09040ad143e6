"""The pipe on which a worker reports to its launcher, and learns of the launcher's death."""

import ctypes
import os
import signal
import sys
import time
from threading import Lock, Thread

import msgspec

from txstorm.worker import Phase, Stats, Worker, is_paused

REPORT_INTERVAL = 0.5
_PR_SET_PDEATHSIG = 1


class WorkerReport(msgspec.Struct):
    """Sent as a line of JSON."""

    phase: Phase = Phase.STARTING
    stats: Stats = msgspec.field(default_factory=Stats)
    failure: str | None = None
    final: bool = False
    debugging: bool = False
    needs_restart: bool = False


class Reporter:
    def __init__(self, descriptor: int) -> None:
        self.worker: Worker | None = None
        os.set_inheritable(descriptor, False)
        self._pipe = os.fdopen(descriptor, "wb")
        self._lock = Lock()
        self._final = False
        if sys.platform == "linux":  # This works even while a component holds the GIL.
            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        Thread(target=self._report_until_exit, name="reporter", daemon=True).start()

    def send_final(self) -> None:
        self._final = True
        self._send()

    def _report_until_exit(self) -> None:
        while True:
            self._send()
            time.sleep(REPORT_INTERVAL)

    def _send(self) -> None:
        with self._lock:
            report = WorkerReport()
            if worker := self.worker:
                report = WorkerReport(worker.phase, worker.stats(), worker.failure, self._final)
                report.needs_restart = worker.needs_restart
            report.debugging = is_paused()
            try:
                self._pipe.write(msgspec.json.encode(report) + b"\n")
                self._pipe.flush()
            except BrokenPipeError:
                os._exit(1)
