"""The packages that go to the cluster: the very versions that are installed here."""

import json
import re
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from importlib import metadata
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

import txstorm
from txstorm.cluster.storm.client.archive import Files
from txstorm.errors import ClusterError, ConfigError

_FOR_COMMANDS = "txstorm", "rich"  # No worker imports it, so txstorm's need of it is ignored.
_PLUGIN = "twisted/plugins/txstorm_worker.py"
# Scripts, Twisted's tests (half of its bulk), bytecode, and a file that may hold a token.
_UNWANTED = re.compile(r"^\.\./|^twisted/(.*/)?test/|\.pyc$|/direct_url\.json$")


def read_requirements(path: Path, within: frozenset[Path] = frozenset()) -> Iterator[Requirement]:
    """Read pip's format. Its options say where packages come from, and these are here already."""
    try:
        data = path.read_bytes()
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise ConfigError(f"cannot read {path}: {error}") from None
    for line in re.sub(r"\\\r?\n", " ", text).splitlines():
        line = re.sub(r"(^|\s)#.*|\s--hash[= ].*", "", line).strip()
        if nested := re.fullmatch(r"(?:-r|--requirement)[\s=]*(.+)", line):
            if path.resolve() not in within:
                yield from read_requirements(path.parent / nested[1], within | {path.resolve()})
        elif line and not re.match(r"-(?!e|-editable)", line):
            try:
                yield Requirement(line)
            except InvalidRequirement:
                raise ConfigError(
                    f"{path} has the line {line!r}: install that package, and list it by its name"
                ) from None


def resolve(requirements: Iterable[Requirement]) -> list[metadata.Distribution]:
    """What they name and all that it needs, but for txstorm itself."""
    found: dict[str, metadata.Distribution] = {}
    seen = set()
    wanted = [(requirement, "") for requirement in requirements]
    while wanted:
        requirement, extra_of_parent = wanted.pop()
        if requirement.marker and not requirement.marker.evaluate({"extra": extra_of_parent}):
            continue
        name = canonicalize_name(requirement.name)
        found[name] = _installed(requirement)
        for extra in "", *requirement.extras:
            if (name, extra) not in seen:
                seen.add((name, extra))
                needs = map(Requirement, found[name].requires or ())
                wanted += [(need, extra) for need in needs if (name, need.name) != _FOR_COMMANDS]
    return [found[name] for name in sorted(found) if name != "txstorm"]


def installed_files(distribution: metadata.Distribution) -> Files:
    origin = json.loads(distribution.read_text("direct_url.json") or "{}")
    if origin.get("dir_info", {}).get("editable") or not distribution.read_text("RECORD"):
        raise ClusterError(
            f"cannot tell which files are {distribution.name}'s: "
            "install it with pip in a virtual environment, and without -e"
        )
    return {
        file.as_posix(): Path(str(file.locate()))
        for file in distribution.files or ()
        if not _UNWANTED.search(file.as_posix())
    }


def fetch_files(
    distributions: Iterable[metadata.Distribution], target: Sequence[str], folder: Path
) -> Files:
    """The same versions from pip, built for the `target` that its options describe."""
    pip = subprocess.run(
        [
            *(sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--no-deps"),
            *("--only-binary=:all:", f"--target={folder}", *target),
            *(f"{one.name}=={one.version}" for one in distributions),
        ],
        capture_output=True,
        text=True,
    )
    if pip.returncode:
        raise ClusterError(f"pip could not fetch wheels for the nodes:\n{pip.stderr.strip()}")
    return _files_in(folder, folder)


def own_files(compiled: bool) -> Files:
    """txstorm, from wherever it was imported, which may be a source tree."""
    package = Path(txstorm.__file__).parent
    unwanted = (".c", ".pxd", ".pyx", *(() if compiled else EXTENSION_SUFFIXES))
    files = _files_in(package, package.parent)
    files[_PLUGIN] = package.parent / _PLUGIN
    return {name: path for name, path in files.items() if not name.endswith(unwanted)}


def _installed(requirement: Requirement) -> metadata.Distribution:
    try:
        distribution = metadata.distribution(requirement.name)
    except metadata.PackageNotFoundError:
        state = "is not installed"
    else:
        if requirement.specifier.contains(distribution.version, prereleases=True):
            return distribution
        state = f"is at {distribution.version}"
    raise ClusterError(
        f"the cluster gets the packages that are installed here, and {requirement.name} {state}: "
        f"pip install '{requirement.name}{requirement.specifier}'"
    )


def _files_in(folder: Path, root: Path) -> Files:
    paths = [path for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc"]
    return {path.relative_to(root).as_posix(): path for path in paths}
