"""The topology's "jar": the user's Java classes, with all that Python needs under resources/."""

import json
import os
import re
import shutil
import struct
import sys
from collections.abc import Iterable, Iterator, Mapping
from importlib.metadata import version
from importlib.util import MAGIC_NUMBER, cache_from_source, source_hash
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import quote
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

import msgspec
from msgspec.structs import replace

import txstorm
from txstorm.cluster.storm.manifest import Manifest
from txstorm.cluster.storm.resources import COMMANDS, NUMBERED, PYTHON_VARIABLE
from txstorm.errors import ClusterError
from txstorm.topology.layout import Layout

THIS_PYTHON = "{}.{}".format(*sys.version_info)

# Within the package. They go straight into resources/, for use before txstorm is imported.
_BOOT_FILES = "service/boot.py", "service/logwriter.xml", "cluster/storm/slot.py"
_BY_TIME, _BY_HASH = 0, 3  # How a .pyc is checked against its source: see PEP 552.
# pip starts a command with this machine's interpreter, by way of sh if its path is long.
_SHEBANG = re.compile(rb"""#!(/bin/sh\n'''exec' .*\n' '''|.*/python[\d.]*\b.*)\n""")
_NODE_PYTHON = "txstorm-python"

Files = dict[str, Path]
"""Each path within a folder of the jar, and the file to put there."""


def make_manifest(
    topology: str,
    layout: Layout,
    python: str,
    chosen: Iterable[str] = (),
    sent: Mapping[str, Any] | None = None,
) -> Manifest:
    """`sent` has the settings that go to Nimbus."""

    def tasks_of(names: list[str]) -> dict[str, tuple[int, int]]:
        tasks = {name: layout.components[name].tasks for name in names}
        return {name: (numbers[0], numbers[-1]) for name, numbers in tasks.items()}

    return Manifest(
        topology=topology,
        python=python,
        reactor_options=layout.reactor_options,
        fingerprint=layout.numbering,
        chosen=sorted(chosen),
        python_tasks=tasks_of(layout.python_components),
        java_tasks=tasks_of(layout.java_components),
        settings={
            key: value
            for key, value in (sent or {}).items()
            if not json.dumps([key, value], ensure_ascii=False).isascii()
        },
    )


def check_jar(jar: Path | None, layout: Layout) -> None:
    """A JVM worker that cannot find a class dies with nothing in the UI, so look first."""
    entries = _entries_of(jar) if jar else set()
    if "defaults.yaml" in entries:
        raise ClusterError(f"{jar} holds Storm itself: give storm-client the scope `provided`")
    if layout.conf.get("topology.classpath"):
        return
    for name in layout.java_components:
        class_name: str = getattr(layout.components[name].component_class, "full_class_name")  # noqa: B009
        is_storms = class_name.startswith("org.apache.storm.")
        if not is_storms and f"{class_name.replace('.', '/')}.class" not in entries:
            where = f"which is not in {jar}" if jar else "so name its jar with --jar"
            raise ClusterError(f"{name!r} needs the class {class_name}, {where}")


def write_archive(
    path: Path, jar: Path | None, manifest: Manifest, app: Files, packages: Files
) -> None:
    release = version("txstorm")
    files = {Path(name).name: Path(txstorm.__file__).parent / name for name in _BOOT_FILES}
    files |= {f"app/{name}": source for name, source in app.items()}
    files |= {f"site-packages/{name}": source for name, source in packages.items()}
    made = {
        f"site-packages/txstorm-{release}.dist-info/METADATA": (
            f"Metadata-Version: 2.1\nName: txstorm\nVersion: {release}\n".encode()
        ),
    }
    commands = dict(_python_commands(packages))
    programs = {name for name, source in files.items() if source.stat().st_mode & 0o100}
    programs.update(commands)
    if manifest.python == THIS_PYTHON:
        made |= {f"site-packages/{name}": data for name, data in _bytecode(packages)}
    contents: dict[str, Path | bytes] = {**files, **made, **commands}

    numbered = [name for name in contents if not name.isascii()]
    for number, name in enumerate(numbered):
        contents[f"{NUMBERED}/{number}"] = contents.pop(name)
    manifest = replace(manifest, numbered=_quoted(numbered), programs=_quoted(sorted(programs)))
    contents["manifest.json"] = msgspec.json.encode(manifest)

    if jar:
        shutil.copyfile(jar, path)
    with ZipFile(path, "a", ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as archive:
        if clashes := {f"resources/{name}" for name in contents}.intersection(archive.namelist()):
            raise ClusterError(f"{jar} holds {min(clashes)}, a name that txstorm needs")
        for name, content in contents.items():
            if isinstance(content, Path):
                archive.write(content, f"resources/{name}")
            else:
                archive.writestr(f"resources/{name}", content)


def _quoted(names: Iterable[str]) -> list[str]:
    return [quote(os.fsencode(name)) for name in names]


def _python_commands(packages: Files) -> Iterator[tuple[str, bytes]]:
    """The packages' scripts, made to start with whichever interpreter runs the worker."""
    starter = f'#!/bin/sh\nexec "${PYTHON_VARIABLE}" "$@"\n'
    yield f"site-packages/{COMMANDS}/{_NODE_PYTHON}", starter.encode()
    for name, source in packages.items():
        if name.startswith(f"{COMMANDS}/") and (found := _SHEBANG.match(source.read_bytes())):
            rest = found.string[found.end() :]
            yield f"site-packages/{name}", f"#!/usr/bin/env {_NODE_PYTHON}\n".encode() + rest


def _bytecode(packages: Files) -> Iterator[tuple[str, bytes]]:
    """What is compiled here already, or each new worker would spend seconds on it.

    A Supervisor does not keep files' times, so the nodes' copies are checked by hash.
    """
    for name, source in packages.items():
        if not name.endswith(".py") or "/tests/" in name:
            continue
        cache = Path(cache_from_source(str(source)))
        try:
            cached = cache.read_bytes()
        except OSError:
            continue
        status = source.stat()
        stamp = struct.pack("<III", _BY_TIME, int(status.st_mtime) % 2**32, status.st_size)
        if cached.startswith(MAGIC_NUMBER + stamp):
            header = MAGIC_NUMBER + struct.pack("<I", _BY_HASH) + source_hash(source.read_bytes())
            place = PurePosixPath(name).with_name("__pycache__") / cache.name
            yield str(place), header + cached[len(header) :]


def _entries_of(jar: Path) -> set[str]:
    try:
        with ZipFile(jar) as archive:
            return set(archive.namelist())
    except BadZipFile:
        raise ClusterError(f"{jar} is not a jar") from None
