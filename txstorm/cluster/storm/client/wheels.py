"""Has pip fetch the nodes' builds of packages, each from where the one here came.

A name alone does not identify a package: a public index may have a stranger's under the name of a
private one. So what was installed from a file or a URL is never looked for in an index. pip keeps
no record of the index or folder in which it found a name, so what it fetches by name is compared
with what is here.
"""

import json
import os
import shlex
import subprocess
import sys
from collections.abc import Iterable, Sequence
from importlib.metadata import Distribution, distributions
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, NamedTuple
from urllib.parse import urlsplit
from urllib.request import url2pathname

from packaging.utils import canonicalize_name

from txstorm.cluster.storm.client.requirements import Requirements
from txstorm.cluster.storm.client.target import Target
from txstorm.errors import ClusterError

_NAME_ITS_PLACE = (
    "put the nodes' wheel of it in a folder, and name that with --find-links in requirements.txt"
)


class Order(NamedTuple):
    line: str  # As in a requirements file.
    like: Distribution | None = None  # The one here, of which another build is wanted.


def origin_of(distribution: Distribution) -> dict[str, Any]:
    """PEP 610's record of the file, URL or folder that it came from. It is empty for an index."""
    if (distribution.read_text("INSTALLER") or "").strip() == "conda":
        return {}  # It names the folder in which conda's own machine built it.
    return dict(json.loads(distribution.read_text("direct_url.json") or "{}"))


def fetch(
    orders: Iterable[Order], sources: Requirements, target: Target, folder: Path
) -> dict[str, Distribution]:
    fetched: dict[str, Distribution] = {}
    from_indexes = []
    orders = list(orders)
    for line, like in orders:
        if like is None or not (origin := origin_of(like)):
            from_indexes.append(line)
            continue
        failure = (
            f"{like.name} was not installed from an index, and its build does not suit the nodes: "
            f"{_NAME_ITS_PLACE}"
        )
        lines = ["--no-index", *sources.links, *_folder_of(origin["url"]), line]
        fetched |= _install(lines, target, folder, failure)
    if from_indexes:
        lines = [*sources.indexes, *sources.links, *from_indexes]
        fetched |= _install(lines, target, folder, "pip could not fetch wheels for the nodes")
    for _, like in orders:
        if like is not None and not _is_same_package(like, fetched[canonicalize_name(like.name)]):
            raise ClusterError(
                f"the {like.name} {like.version} that pip found for the nodes is another package "
                "than the one installed here: name its own index with --index-url in "
                f"requirements.txt, or its wheel with `{like.name} @ URL`"
            )
    return fetched


def _folder_of(url: str) -> list[str]:
    """A wheel's other builds are often beside it."""
    parts = urlsplit(url)
    if parts.scheme != "file" or not parts.path.endswith(".whl"):
        return []
    return [f"--find-links {shlex.quote(os.path.dirname(url2pathname(parts.path)))}"]


def _install(
    lines: Sequence[str], target: Target, parent: Path, failure: str
) -> dict[str, Distribution]:
    folder = Path(mkdtemp(dir=parent))
    listing = folder / "requirements.txt"  # In a command line, anyone could read a URL's token.
    listing.write_text("\n".join(lines), encoding="utf-8-sig")
    command = [
        *(sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--no-deps"),
        *("--only-binary=:all:", f"--target={folder / 'packages'}", f"--requirement={listing}"),
        *target.pip_options,
    ]
    pip = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if pip.returncode:
        raise ClusterError(f"{failure}\n{pip.stderr.strip()}")
    found = distributions(path=[str(folder / "packages")])
    return {canonicalize_name(each.name): each for each in found}


def _is_same_package(ours: Distribution, theirs: Distribution) -> bool:
    """Two builds of one release have one summary, and share Python source if either has any."""
    summaries = {each.metadata.json.get("summary") or "UNKNOWN" for each in (ours, theirs)}
    here, there = _source_hashes(ours), _source_hashes(theirs)
    return len(summaries) == 1 and (here == there or bool(here & there))


def _source_hashes(distribution: Distribution) -> set[str]:
    files = distribution.files or ()
    return {file.hash.value for file in files if file.suffix == ".py" and file.size and file.hash}
