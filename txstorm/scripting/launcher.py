"""The process that `txstorm.run` starts. It is `txstorm run`, and leaves its answer in a file."""

import json
import os
import shutil
import signal
import sys
from pathlib import Path
from threading import Event, Thread

from txstorm.cli.run import Options
from txstorm.cluster.monotonic import use_monotonic_clock
from txstorm.cluster.stop_signals import drain_signal
from txstorm.errors import TxStormError
from txstorm.scripting.handover import ANSWER, TOPOLOGY


def main() -> None:
    folder, lifeline, is_orphaned = Path(sys.argv[1]), int(sys.argv[2]), Event()
    Thread(target=_drain_once_closed, args=[lifeline, is_orphaned], daemon=True).start()
    use_monotonic_clock()
    options = Options()
    options.parseOptions([str(folder / TOPOLOGY), *sys.argv[3:]])
    try:
        answer = options.launch()._asdict()
    except TxStormError as error:
        answer = {"error": type(error).__name__, "text": str(error)}
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Too late to drain, and it would cut the answer.
    if is_orphaned.is_set():
        shutil.rmtree(folder, ignore_errors=True)
    else:
        (folder / ANSWER).write_text(json.dumps(answer))


def _drain_once_closed(lifeline: int, is_orphaned: Event) -> None:
    os.read(lifeline, 1)
    is_orphaned.set()
    os.kill(os.getpid(), drain_signal())
