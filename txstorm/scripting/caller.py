"""The part of `txstorm.run` that is in the caller's process."""

import codecs
import json
import os
import selectors
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from txstorm import errors
from txstorm.cluster.files import file_of
from txstorm.cluster.outcome import FAILURE, INTERRUPTED, Outcome
from txstorm.cluster.topology_source import is_importing
from txstorm.config import KEYS
from txstorm.scripting import pickling
from txstorm.scripting.handover import ANSWER, write_topology
from txstorm.topology import Topology
from txstorm.topology.specs import check_config

# Until the launcher can drain, Ctrl-C ends it with no traceback. It begins with SIGINT blocked.
_LAUNCHER = (
    "import signal; signal.signal(signal.SIGINT, signal.SIG_DFL); "
    "signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT]); "
    "from txstorm.scripting.launcher import main; main()"
)


def run(
    topology: type[Topology], workers: int | None, conf: Mapping[str, Any], fresh: bool
) -> Outcome:
    if is_importing.get():  # `txstorm check` would run it, and each worker would start a launcher.
        raise errors.TopologyError(
            "txstorm.run is called by a module that the workers must import: "
            'put the call under `if __name__ == "__main__":`'
        )
    check_config(conf, "txstorm.run")
    config = {KEYS["topology_name"]: file_of(topology).stem, **topology.config, **conf}
    if workers is not None:
        config[KEYS["workers"]] = workers
    with TemporaryDirectory(prefix="txstorm-") as name:
        folder = Path(name)
        write_topology(folder, pickling.dumps(topology, config))
        exit_status = _launch(folder, ["--fresh"] if fresh else [])
        if (folder / ANSWER).exists():
            answer = json.loads((folder / ANSWER).read_bytes())
            if "error" in answer:
                raise getattr(errors, answer["error"], errors.TxStormError)(answer["text"])
            return Outcome(**answer)
    if exit_status == -signal.SIGINT:
        return Outcome(128 + signal.SIGINT, INTERRUPTED)
    return Outcome(FAILURE, f"failed: the launcher ended with status {exit_status}")


def _launch(folder: Path, options: list[str]) -> int:
    """The launcher has its own session, so that it hears of each Ctrl-C once, from us."""
    # A notebook or a test may have replaced the standard streams with objects that have no file.
    is_replaced = sys.stdout is not sys.__stdout__ or sys.stderr is not sys.__stderr__
    output = subprocess.PIPE if is_replaced else None
    for stream in filter(None, (sys.stdout, sys.stderr)):
        stream.flush()
    theirs, ours = os.pipe()  # The launcher drains if ours closes, as it does if we are killed.
    with open(theirs), open(ours, "w") as lifeline, _interrupts_held() as release:
        launcher = subprocess.Popen(
            [sys.executable, "-P", "-c", _LAUNCHER, folder, str(theirs), *options],
            stdout=output,
            stderr=output,
            env=os.environ | {"PYTHONIOENCODING": "utf-8:backslashreplace"} if output else None,
            pass_fds=[theirs],
            start_new_session=True,
        )
        with launcher:
            try:
                release(lambda *_: launcher.send_signal(signal.SIGINT))
                _wait(launcher)
            except BaseException:
                lifeline.close()
                launcher.communicate()
                raise
    return launcher.returncode


@contextmanager
def _interrupts_held() -> Iterator[Callable[[Any], None]]:
    """Block SIGINT, until the function that this yields is given a handler for it.

    Catching KeyboardInterrupt would not do: inside `asyncio.run` the first Ctrl-C raises none.
    """
    before = signal.getsignal(signal.SIGINT)
    may_handle = callable(before) and threading.current_thread() is threading.main_thread()
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])

    def release(handler: Any) -> None:
        if may_handle:
            signal.signal(signal.SIGINT, handler)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    try:
        yield release
    finally:
        release(before)


def _wait(launcher: "subprocess.Popen[bytes]") -> None:
    """Copy its output on this thread, since Jupyter finds the cell that prints by the thread."""
    with selectors.DefaultSelector() as pipes:
        for pipe, stream in (launcher.stdout, sys.stdout), (launcher.stderr, sys.stderr):
            if pipe:
                decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")
                pipes.register(pipe, selectors.EVENT_READ, (decoder, stream))
        while pipes.get_map():
            for key, _ in pipes.select():
                (decoder, stream), data = key.data, os.read(key.fd, 2**16)
                print(decoder.decode(data, final=not data), end="", file=stream, flush=True)
                if not data:
                    pipes.unregister(key.fd)
    launcher.wait()
