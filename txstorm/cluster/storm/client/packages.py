"""The packages that go to the cluster: the very versions that are installed here.

Whatever the nodes can run is copied from here. pip is asked only for the rest: their builds of
compiled packages, and packages that only they need. What it brings may need more in turn, so the
requirements are walked again until nothing is lacking.
"""

import csv
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from copy import copy
from importlib import metadata
from importlib.machinery import EXTENSION_SUFFIXES
from importlib.metadata import Distribution
from pathlib import Path
from urllib.parse import urlsplit

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

import txstorm
from txstorm.cluster.storm.client import wheels
from txstorm.cluster.storm.client.archive import Files
from txstorm.cluster.storm.client.requirements import Requirements
from txstorm.cluster.storm.client.target import Target
from txstorm.cluster.storm.resources import COMMANDS
from txstorm.errors import ClusterError

# No worker on a node imports these, so txstorm's need of them is ignored.
_FOR_COMMANDS = ("txstorm", "cloudpickle"), ("txstorm", "rich")
_PLUGIN = "twisted/plugins/txstorm_worker.py"
# Twisted's tests (half of its bulk), bytecode, and a file that may hold a token.
_UNWANTED = re.compile(r"^twisted/(.*/)?test/|\.pyc$|/direct_url\.json$")
_NOT_FOR_RUNNING = re.compile(r"include/|(share/)?(man|doc)/")


def resolve(requirements: Requirements, target: Target, folder: Path) -> list[Distribution]:
    """What they name and all that it needs on the nodes, but for txstorm. pip fills `folder`."""
    fetched: dict[str, Distribution] = {}
    while True:
        found, needs = _walk(requirements.wanted, target, fetched)
        orders = [
            order
            for name in sorted(needs.keys() - fetched.keys())
            if (order := _order(name, needs[name], found.get(name), target))
        ]
        if not orders:
            break
        fetched |= wheels.fetch(orders, requirements, target, folder)
    for name, distribution in found.items():
        _check_fit(distribution, needs[name], target)
    return [found[name] for name in sorted(found)]


def _walk(
    requirements: Iterable[Requirement], target: Target, fetched: Mapping[str, Distribution]
) -> tuple[dict[str, Distribution], dict[str, list[Requirement]]]:
    """Return the packages that are at hand, and what the nodes require of those and of others.

    A requirement keeps its marker only if that holds for the nodes and not here.
    """
    found: dict[str, Distribution] = {}
    needs: dict[str, list[Requirement]] = defaultdict(list)
    seen = set()
    wanted = [(requirement, "", True) for requirement in requirements]
    while wanted:
        requirement, extra_of_parent, is_needed_here = wanted.pop()
        if marker := requirement.marker:
            if not marker.evaluate(target.markers | {"extra": extra_of_parent}):
                continue
            if marker.evaluate({"extra": extra_of_parent}):
                requirement = copy(requirement)
                requirement.marker = None
            else:
                is_needed_here = False
        name = canonicalize_name(requirement.name)
        needs[name].append(requirement)
        distribution = fetched.get(name) or _installed(requirement, is_needed_here)
        if distribution is None:
            continue
        found[name] = distribution
        is_needed_here &= name not in fetched  # Another build may have other needs.
        for extra in "", *requirement.extras:
            if (name, extra, is_needed_here) not in seen:
                seen.add((name, extra, is_needed_here))
                wanted += [
                    (need, extra, is_needed_here)
                    for need in map(Requirement, distribution.requires or ())
                    if (name, need.name) not in _FOR_COMMANDS
                ]
    for packages in found, needs:
        packages.pop("txstorm", None)
    return found, needs


def _installed(requirement: Requirement, is_needed_here: bool) -> Distribution | None:
    try:
        distribution = metadata.distribution(requirement.name)
    except metadata.PackageNotFoundError:
        state = "is not installed"
    else:
        if _meets(distribution, [requirement]):
            return distribution
        state = f"is at {distribution.version}"
    if not is_needed_here:
        return None
    raise ClusterError(
        f"the cluster gets the packages that are installed here, and {requirement.name} {state}: "
        f"pip install '{requirement.name}{requirement.specifier}'"
    )


def _order(
    name: str, needs: list[Requirement], here: Distribution | None, target: Target
) -> wheels.Order | None:
    """What to ask of pip, unless the package that is `here` will do."""
    if here and target.is_like_ours:
        return None
    with_urls = [need for need in needs if need.url]
    # By their markers, the requirements may name another file for the nodes than for us.
    has_own_file = any(need.marker for need in with_urls)
    if here and _meets(here, needs) and not has_own_file:
        return None if target.can_run(here) else wheels.Order(f"{name}=={here.version}", like=here)
    if not with_urls:
        return wheels.Order(
            name + ",".join(str(need.specifier) for need in needs if need.specifier)
        )
    url = str(with_urls[0].url)
    if not urlsplit(url).path.endswith(".whl"):  # pip would build it for this machine.
        raise ClusterError(f"only the nodes need {name}, so its URL must be that of a wheel")
    return wheels.Order(f"{name} @ {url}")


def _meets(distribution: Distribution, needs: Iterable[Requirement]) -> bool:
    return all(need.specifier.contains(distribution.version, prereleases=True) for need in needs)


def _check_fit(distribution: Distribution, needs: list[Requirement], target: Target) -> None:
    subject = f"the nodes would get {distribution.name} {distribution.version}"
    for need in needs:
        if not _meets(distribution, [need]):
            raise ClusterError(f"{subject}, but need {need}: add that line to requirements.txt")
    pythons = SpecifierSet(str(distribution.metadata.json.get("requires_python", "")))
    # The nodes' exact release is unknown, so an early or a late one will do.
    releases = f"{target.python}.0", f"{target.python}.99"
    if not (target.is_like_ours or any(map(pythons.contains, releases))):
        raise ClusterError(
            f"{subject}, which needs Python {pythons}: install a release of it that also runs on "
            f"{target.python}"
        )


def installed_files(distribution: Distribution) -> tuple[Files, list[str]]:
    """Return its files, with its commands in bin/, and the names of those that cannot go."""
    record = distribution.read_text("RECORD")
    if wheels.origin_of(distribution).get("dir_info", {}).get("editable") or not record:
        raise ClusterError(
            f"cannot tell which files are {distribution.name}'s: "
            "install it with pip in a virtual environment, and without -e"
        )
    files, left_out = {}, []
    # Not `Distribution.files`, which passes over a file that is not where the record says.
    for recorded, *_ in filter(None, csv.reader(record.splitlines())):
        name = re.sub(r"^(\.\./)+", "", recorded)
        path = Path(str(distribution.locate_file(recorded)))
        if _UNWANTED.search(name):
            continue
        if name == recorded:
            files[name] = path
        elif name.startswith(f"{COMMANDS}/"):
            # `pip install --target` moves a command after it has recorded its place.
            moved = Path(str(distribution.locate_file(name)))
            if place := next(filter(Path.is_file, (moved, path)), None):
                files[name] = place
        elif not _NOT_FOR_RUNNING.match(name):
            left_out.append(name)
    return files, left_out


def own_files(compiled: bool) -> Files:
    """txstorm, from wherever it was imported, which may be a source tree."""
    package = Path(txstorm.__file__).parent
    unwanted = (".c", ".pxd", ".pyc", ".pyx", *(() if compiled else EXTENSION_SUFFIXES))
    paths = [*filter(Path.is_file, package.rglob("*")), package.parent / _PLUGIN]
    return {
        path.relative_to(package.parent).as_posix(): path
        for path in paths
        if not path.name.endswith(unwanted)
    }
