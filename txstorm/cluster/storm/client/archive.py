"""The topology's "jar": the user's Java classes, with all that Python needs under resources/."""

import shutil
import struct
from collections.abc import Iterable, Iterator
from importlib.metadata import version
from importlib.util import MAGIC_NUMBER, cache_from_source, source_hash
from pathlib import Path, PurePosixPath
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

import msgspec

import txstorm
from txstorm.cluster.storm.manifest import Manifest
from txstorm.errors import ClusterError
from txstorm.topology.layout import Layout

# Within the package. They go straight into resources/, for use before txstorm is imported.
_BOOT_FILES = "service/boot.py", "service/logwriter.xml", "cluster/storm/slot.py"
_BY_TIME, _BY_HASH = 0, 3  # How a .pyc is checked against its source: see PEP 552.

Files = dict[str, Path]
"""Each path within a folder of the jar, and the file to put there."""


def make_manifest(
    topology: str, layout: Layout, python: str, chosen: Iterable[str] = ()
) -> Manifest:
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
        "manifest.json": msgspec.json.encode(manifest),
        f"site-packages/txstorm-{release}.dist-info/METADATA": (
            f"Metadata-Version: 2.1\nName: txstorm\nVersion: {release}\n".encode()
        ),
    }
    if jar:
        shutil.copyfile(jar, path)
    with ZipFile(path, "a", ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as archive:
        ours = {f"resources/{name}" for name in (*files, *made)}
        if clashes := ours.intersection(archive.namelist()):
            raise ClusterError(f"{jar} holds {min(clashes)}, a name that txstorm needs")
        for name, source in files.items():
            archive.write(source, f"resources/{name}")
        for name, data in made.items():
            archive.writestr(f"resources/{name}", data)
        for name, data in _bytecode(packages):
            archive.writestr(f"resources/site-packages/{name}", data)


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
