"""Starting the word count with `txstorm run`."""

import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import psutil
from job import Launched, Launcher

CONTENDERS = Path(__file__).with_name("contenders").absolute()
#: The Makefile installs txstorm there with no compiler.
PLAIN_PYTHON = str(Path(sys.prefix, "plain/bin/python"))


def txstorm(
    conf: Mapping[str, object] = {},
    topology: str = "on_txstorm.py:Usual",
    tallies: int = 2,
    python: str = sys.executable,
) -> Launcher:
    @contextmanager
    def launch(folder: Path) -> Iterator[Launched]:
        command = [python, "-P", "-m", "txstorm", "run", CONTENDERS / topology]
        for key, value in {"folder": folder, "topology.workers": 2, **conf}.items():
            command += ["-o", f"{key}={value}"]
        with psutil.Popen(command, stderr=subprocess.PIPE, text=True) as run:
            try:
                yield Launched(
                    processes=lambda: [run, *run.children()],
                    is_worker=lambda process: process is not run,
                    tallies=tallies,
                )
            except Exception as error:
                run.terminate()
                error.add_note(run.stderr.read())
                raise
            finally:
                run.terminate()
                run.stderr.read()

    return launch
