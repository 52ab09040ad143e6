"""Asks Java components' classes for their own settings, such as a bolt's ticks.

Storm calls `getComponentConfiguration()` only in the client's `TopologyBuilder`, never in a worker.
So `submit` must call it, in a JVM here, or say that it could not.
"""

import os
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import msgspec

from txstorm.cluster.storm.client.structure import java_object
from txstorm.cluster.storm.thrift import storm
from txstorm.cluster.storm.thrift.binary import encode
from txstorm.topology import Topology
from txstorm.topology.java import JavaComponent
from txstorm.topology.specs import ComponentSpec, specs_of

TIMEOUT = 120
# A worker's class path. Storm 3's distribution keeps in lib-common what the daemons use too.
_JAR_FOLDERS = "lib-worker", "lib-common", "extlib"


class _Answer(msgspec.Struct):
    config: dict[str, Any] = {}
    streams: dict[str, list[str]] = {}
    error: str | None = None


class Declarations(NamedTuple):
    confs: dict[str, dict[str, Any]]  # By component.
    warnings: list[str]


class _CannotAsk(Exception):
    """The message says why, and how to change that."""


def ask_classes(topology: type[Topology], jar: Path | None) -> Declarations:
    """Constructs each class, as `storm jar` would."""
    specs = {
        name: spec
        for name, spec in specs_of(topology).items()
        if issubclass(spec.component_class, JavaComponent)
    }
    try:
        answers = dict(zip(specs, _ask(specs, jar), strict=True)) if specs else {}
    except _CannotAsk as why:
        return Declarations({}, [_unasked(", ".join(map(repr, specs)), why)])
    warnings = [text for name in specs for text in _compare(name, specs[name], answers[name])]
    return Declarations({name: answer.config for name, answer in answers.items()}, warnings)


def _ask(specs: Mapping[str, ComponentSpec], jar: Path | None) -> list[_Answer]:
    java, home = _find_java(), _find_storm()
    jars = [*(f"{home}/{folder}/*" for folder in _JAR_FOLDERS), *([str(jar)] if jar else [])]
    objects = [java_object(spec.component_class) for spec in specs.values()]
    with TemporaryDirectory(prefix="txstorm-") as folder:
        answers = Path(folder, "answers.json")
        try:
            done = subprocess.run(
                [
                    *(java, "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"),
                    *("-cp", os.pathsep.join(jars)),
                    *(Path(__file__).with_name("AskClasses.java"), answers),
                ],
                input=b"".join(encode(storm.JavaObject, each) for each in objects),
                capture_output=True,
                timeout=TIMEOUT,
            )
        except subprocess.TimeoutExpired:
            raise _CannotAsk(f"the classes took over {TIMEOUT} s") from None
        try:
            return msgspec.json.decode(answers.read_bytes(), type=list[_Answer])
        except (OSError, msgspec.DecodeError):
            said = done.stderr.decode(errors="replace").strip().partition("\n")[0]
            raise _CannotAsk(f"{java} must be a JDK that runs {home}, but said {said!r}") from None


def _find_java() -> str:
    home = os.environ.get("JAVA_HOME")
    if java := shutil.which("java", path=f"{home}/bin" if home else None):
        return java
    raise _CannotAsk("there is no JDK in JAVA_HOME or on PATH")


def _find_storm() -> Path:
    command = shutil.which("storm")
    for home in os.environ.get("STORM_HOME"), command and Path(command).resolve().parent.parent:
        if home and any(Path(home).glob("lib*/storm-client-*.jar")):
            return Path(home)
    raise _CannotAsk("there is no release of Storm in STORM_HOME or on PATH")


def _compare(name: str, spec: ComponentSpec, answer: _Answer) -> Iterator[str]:
    if answer.error:  # The nodes may have what is missing here.
        yield _unasked(repr(name), f"its class raised {answer.error!r:.300}")
    for stream, fields in answer.streams.items():
        given = spec.streams.get(stream)
        if given and len(given.fields) != len(fields):
            yield (
                f"the class of {name!r} declares {fields} on stream {stream!r}, but its outputs "
                f"have {list(given.fields)}: Python drops a tuple that has more or fewer values"
            )


def _unasked(names: str, why: object) -> str:
    return (
        f"cannot call getComponentConfiguration() for {names}, as {why}. If it sets anything, "
        "such as topology.tick.tuple.freq.secs, put that in the spec's config"
    )
