"""Starting the word count with `txstorm run`."""

import os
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
#: And these there, since a worker that finds pyOpenSSL is larger and slower to start.
TLS_PACKAGES = str(Path(sys.prefix, "tls"))


def _tls_conf(folder: Path, env: Mapping[str, str]) -> dict[str, object]:
    issue = [sys.executable, "-m", "trustme", "--quiet", "--dir", folder]
    subprocess.run(issue, env=env, check=True)
    ours = folder / "worker.pem"
    ours.write_text((folder / "server.key").read_text() + (folder / "server.pem").read_text())
    conf = {"enable": True, "keystore.path": ours, "truststore.path": folder / "client.pem"}
    return {f"storm.messaging.netty.tls.{key}": value for key, value in conf.items()}


def txstorm(
    conf: Mapping[str, object] = {},
    topology: str = "on_txstorm.py:Usual",
    tallies: int = 2,
    python: str = sys.executable,
    tls: bool = False,
) -> Launcher:
    @contextmanager
    def launch(folder: Path) -> Iterator[Launched]:
        env = os.environ | ({"PYTHONPATH": TLS_PACKAGES} if tls else {})
        security = _tls_conf(folder, env) if tls else {}
        command = [python, "-P", "-m", "txstorm", "run", CONTENDERS / topology]
        for key, value in {"folder": folder, "topology.workers": 2, **conf, **security}.items():
            command += ["-o", f"{key}={value}"]
        with psutil.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as run:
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
