"""Submitting the word count, in any language, to the cluster of `txstorm sandbox`."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

import psutil
from corpus import WrongResult
from job import Launched, Launcher

from txstorm.cluster.sandbox.plan import NIMBUS_PORT
from txstorm.cluster.storm.client.nimbus import Nimbus
from txstorm.cluster.storm.thrift import storm

CONTENDERS = Path(__file__).with_name("contenders").absolute()
NIMBUS = Nimbus("127.0.0.1", NIMBUS_PORT)
WORKERS = PARALLELISM = 2


def java(conf: Mapping[str, object], spout: str = "Lines") -> Launcher:
    def code(name: str) -> Any:
        return storm.ComponentObject(java_object=storm.JavaObject(name, []))

    return _submitter(_topology(code, spout), conf)


def streamparse(conf: Mapping[str, object]) -> Launcher:
    def code(name: str) -> Any:
        """What `sparse submit` sends."""
        command = str(Path(sys.executable).with_name("streamparse_run"))
        return storm.ComponentObject(shell=storm.ShellComponent(command, f"on_streamparse.{name}"))

    environment = {"topology.environment": {"PYTHONPATH": str(CONTENDERS)}}
    return _submitter(_topology(code, "Lines"), {**environment, **conf})


def submitted_txstorm() -> Launcher:
    return partial(_launch, partial(_submit, ["on_txstorm.py:Usual", f"--workers={WORKERS}"]))


def mixed(conf: Mapping[str, object]) -> Launcher:
    def submit(name: str, folder: Path) -> None:
        settings = [f"-o{key}={value}" for key, value in conf.items()]
        _submit(["mixed.py", f"--jar={_jar()}", "--insecure", *settings], name, folder)

    return partial(_launch, submit, tallies=1)


def _submit(arguments: list[str], name: str, folder: Path) -> None:
    command = [sys.executable, "-P", "-m", "txstorm", "submit", *arguments, f"--name={name}"]
    command += ["-o", f"folder={folder}", "--include=wordcount.py", "--timeout=0"]
    # `python3` may be a version manager's script. Outside its environment, it has no packages.
    command += [f"--python={os.path.realpath(sys.executable)}"]
    done = subprocess.run(command, cwd=CONTENDERS, capture_output=True, text=True)
    if done.returncode:
        raise WrongResult(done.stderr)


def _topology(code: Callable[[str], Any], spout: str) -> Any:
    """The twin of `word_count` in contenders/on_txstorm.py."""

    def component(name, par, inputs, outputs, conf) -> Any:
        inputs = {storm.GlobalStreamId(source, "default"): how for source, how in inputs.items()}
        streams = {"default": storm.StreamInfo(outputs, False)}
        common = storm.ComponentCommon(inputs, streams, par, json.dumps(conf))
        return storm.Component(code(name), common)

    shuffled, by_word = storm.Grouping(shuffle=storm.Empty()), storm.Grouping(fields=["word"])
    ticks = {"topology.tick.tuple.freq.secs": 1}
    return storm.StormTopology(
        spouts={"lines": component(spout, 1, {}, ["line"], {})},
        bolts={
            "split": component("Split", PARALLELISM, {"lines": shuffled}, ["word"], {}),
            "count": component("Count", PARALLELISM, {"split": by_word}, [], ticks),
        },
        state_spouts={},
    )


def _submitter(topology: Any, conf: Mapping[str, object]) -> Launcher:
    def submit(name: str, folder: Path) -> None:
        NIMBUS.call(
            "submitTopologyWithOpts",
            name,
            NIMBUS.upload(_jar(), lambda sent: None),
            json.dumps({"folder": str(folder), "topology.workers": WORKERS, **conf}),
            topology,
            storm.SubmitOptions(storm.TopologyStatus.ACTIVE),
        )

    return partial(_launch, submit)


@contextmanager
def _launch(
    submit: Callable[[str, Path], None], folder: Path, tallies: int = PARALLELISM
) -> Iterator[Launched]:
    name = f"words-{uuid4().hex}"
    submit(name, folder)
    try:
        yield Launched(
            processes=lambda: _processes(name),
            is_worker=lambda process: process.parent() != _supervisor(),
            tallies=tallies,
        )
    finally:
        processes = _processes(name)
        NIMBUS.call("killTopologyWithOpts", name, storm.KillOptions(0))
        psutil.wait_procs(processes, timeout=30)


@contextmanager
def daemons_frozen() -> Iterator[None]:
    """Nimbus, the Supervisor and ZooKeeper would otherwise make the worst latencies."""
    daemons = []
    if "TXSTORM_SANDBOX" in os.environ:
        daemons = [each for each in _supervisor().parent().children() if each.name() == "java"]
    for daemon in daemons:
        daemon.suspend()
    try:
        yield
    finally:
        for daemon in daemons:
            daemon.resume()


def _processes(name: str) -> list[psutil.Process]:
    """Each log writer of a topology, with its worker and that worker's subprocesses."""
    found = []
    for child in _supervisor().children():
        with suppress(psutil.NoSuchProcess):  # The Supervisor also runs short commands.
            if name in " ".join(child.cmdline()):
                found += [child, *child.children(recursive=True)]
    return found


def _supervisor() -> psutil.Process:
    return psutil.Process(int(_sandbox("supervisor.pid").read_text()))


def _jar() -> Path:
    classes = _sandbox("classes")
    if not classes.exists():
        classpath = f"{os.environ['STORM_HOME']}/lib-worker/*"
        javac = "javac", "-J-XX:TieredStopAtLevel=1", "-proc:none", "-cp", classpath
        subprocess.run([*javac, "-d", classes, *CONTENDERS.glob("java/*.java")], check=True)
        (classes / "resources").mkdir()  # A shell component's working folder.
        (classes / "resources/empty").touch()
        shutil.make_archive(str(classes), "zip", classes)
    return classes.with_suffix(".zip")


def _sandbox(name: str) -> Path:
    return Path(os.environ["TXSTORM_SANDBOX"], name)
