"""Which of the files beside a topology go to the cluster."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from txstorm.cluster.topology_source import is_installed
from txstorm.config import KIB, MIB
from txstorm.errors import ClusterError
from txstorm.streamparse.project import StreamparseProject

MAX_BYTES = 256 * MIB
MAX_FILES = 20_000

_CLUTTER = [".*", "__pycache__", "*.pyc", "*.egg-info", "node_modules"]
_CLUTTER += ["requirements*.txt", "pip.conf"]  # No node reads them, and URLs may hold tokens.
_SECRETS = [
    *("*.env", "*.jceks", "*.jks", "*.key", "*.keystore", "*.keytab", "*.p12", "*.pem", "*.pfx"),
    *("*credential*", "*password*", "*secret*", "krb5cc*", "storm.yaml"),
]
_KEY_OR_JAAS = re.compile(rb"PRIVATE KEY-----|Storm(Client|Server)\s*\{")


class Project:
    """The topology's folder, less whatever is clutter or may be secret."""

    def __init__(
        self,
        topology: Path,
        include: Sequence[str],
        exclude: Sequence[str],
        private: list[Path],
        legacy: StreamparseProject | None = None,
        packages: Sequence[Path] = (),
    ) -> None:
        """The patterns match a name or a path in the folder. `private` files are left out.

        A `legacy` project's folder is its root, of which only the topologies and `src` go.
        For a topology in a package, the folder is the one that holds `packages`, and only those go.
        """
        beside = topology.parent.resolve()
        self._folder, self._wanted = beside, [beside]
        if legacy:
            self._folder, self._wanted = legacy.root, [legacy.source, beside]
        elif packages:
            self._folder, self._wanted = packages[0].parent, list(packages)
        self._include = [os.path.normpath(pattern) for pattern in include]
        self._exclude = [os.path.normpath(pattern) for pattern in exclude]
        self._private = {path.resolve() for path in private}
        # A virtual environment is ignored whole, but a package in it was asked for by name.
        self._ignored = set() if is_installed(self._folder) else _ignored_by_git(self._folder)
        self._bytes = 0
        self.topology_name = (beside / topology.name).relative_to(self._folder).as_posix()
        self.files = {self.topology_name: topology}
        #: What the user may have wanted, each with why it stays behind.
        self.left_out: dict[str, str] = {}
        self._add_folder(self._folder, within=frozenset())
        for pattern in self._include:
            self._add_by_path(pattern)
        if self.topology_name != "__init__.py":
            self.files.pop("__init__.py", None)  # It would make a package of the node's folder.

    def _add_by_path(self, name: str) -> None:
        """The walk does not enter a folder that is left out, but a file in it may be named."""
        if os.path.isabs(name) or name.partition("/")[0] == "..":
            raise ClusterError(f"--include takes a name or a path within {self._folder}: {name}")
        for path in self._folder.glob(name) if "/" in name else ():
            found = path.relative_to(self._folder).as_posix()
            if path.is_file() and found not in self.files:
                self._add_file(found, path)

    def _add_folder(self, folder: Path, within: frozenset[Path]) -> None:
        if folder.resolve() in within:  # A link to a folder above it.
            return
        for path in sorted(folder.iterdir()):
            name = path.relative_to(self._folder).as_posix()
            if name in self.files or _matches(name, self._exclude):
                continue
            if not _matches(name, self._include):
                if _matches(path.name, _CLUTTER) or _is_environment(path) or self._is_aside(path):
                    continue
                if reason := self._why_not(name, path):
                    self.left_out[name] = reason
                    continue
            if path.is_dir():
                self._add_folder(path, within | {folder.resolve()})
            elif path.is_file():
                self._add_file(name, path)

    def _is_aside(self, path: Path) -> bool:
        return not any(path.is_relative_to(one) or one.is_relative_to(path) for one in self._wanted)

    def _why_not(self, name: str, path: Path) -> str | None:
        if name in self._ignored:
            return "git ignores it"
        if path.is_symlink():
            return "it is a link"
        if path in self._private:
            return "it is given as an option"
        is_module = path.suffix == ".py" or (path / "__init__.py").exists()
        if not is_module and (_matches(path.name.lower(), _SECRETS) or _holds_a_login(path)):
            return "it may be secret"
        return None

    def _add_file(self, name: str, path: Path) -> None:
        self.files[name] = path
        self._bytes += path.stat().st_size
        if self._bytes > MAX_BYTES or len(self.files) > MAX_FILES:
            largest = max(self.files, key=lambda name: self.files[name].stat().st_size)
            raise ClusterError(
                f"{self._folder} holds over {MAX_BYTES // MIB} MiB or {MAX_FILES:,} files, such as "
                f"{largest}: give the topology a folder of its own, or use --exclude"
            )


def _matches(name: str, patterns: Sequence[str]) -> bool:
    last = name.rpartition("/")[2]
    return any(fnmatchcase(name, pattern) or fnmatchcase(last, pattern) for pattern in patterns)


def _is_environment(path: Path) -> bool:
    return (path / "pyvenv.cfg").exists() or (path / "conda-meta").exists()


def _holds_a_login(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(_KEY_OR_JAAS.search(file.read(16 * KIB)))


def _ignored_by_git(folder: Path) -> set[str]:
    if not shutil.which("git"):
        return set()
    listing = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"]
    names = subprocess.run(["git", *listing], cwd=folder, capture_output=True).stdout
    return {os.fsdecode(name).rstrip("/") for name in names.split(b"\0")}
