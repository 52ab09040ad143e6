"""Reads what a topology requires: from pip's requirements files, or from its package."""

import re
import shlex
import tomllib
from dataclasses import dataclass, field
from importlib.metadata import packages_distributions
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from txstorm.cluster.topology_source import TopologySource, is_installed
from txstorm.errors import ConfigError

_OPTION = re.compile(r"(-[a-z]|--[\w-]+)[\s=]*(.*)")
_INDEX_OPTIONS = "-i", "--index-url", "--extra-index-url", "--no-index", "--pre"


@dataclass
class Requirements:
    """The packages that are wanted, and the lines that tell pip where they are."""

    wanted: list[Requirement] = field(default_factory=list)
    indexes: list[str] = field(default_factory=list)
    links: list[str] = field(default_factory=list)
    """The lines that are of use even with no index."""

    def read(self, path: Path, within: frozenset[Path] = frozenset()) -> None:
        try:
            data = path.read_bytes()
            text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
        except (OSError, UnicodeError) as error:
            raise ConfigError(f"cannot read {path}: {error}") from None
        for line in re.sub(r"\\\r?\n", " ", text).splitlines():
            line = re.sub(r"(^|\s)#.*|\s--hash[= ].*", "", line).strip()
            option, value = found.groups() if (found := _OPTION.fullmatch(line)) else ("", "")
            beside = path.parent / value.strip("'\"")
            if option in ("-r", "--requirement"):
                if path.resolve() not in within:
                    self.read(beside, within | {path.resolve()})
            elif option in _INDEX_OPTIONS:
                self.indexes.append(line)
            elif option in ("-f", "--find-links", "--trusted-host"):
                # pip looks beside the file first, and will be given another file.
                place = shlex.quote(str(beside.resolve())) if beside.exists() else value
                self.links.append(f"{option} {place}")
            elif line and option in ("", "-e", "--editable"):
                self.wanted.append(_parse(line, path))

    def read_usual(self, source: TopologySource) -> None:
        """Read the requirements.txt beside the topology, or else its package's own list."""
        beside = source.path.with_name("requirements.txt")
        project = source.root.parent if source.root.name == "src" else source.root
        if beside.exists():
            self.read(beside)
        elif source.module is None:
            return
        elif is_installed(source.root):
            owners = packages_distributions().get(source.module.partition(".")[0], ())
            self.wanted += map(Requirement, sorted(set(owners)))
        elif (project / "requirements.txt").exists():
            self.read(project / "requirements.txt")
        elif (project / "pyproject.toml").exists():
            self._read_pyproject(project / "pyproject.toml")

    def _read_pyproject(self, path: Path) -> None:
        try:
            project = tomllib.loads(path.read_text("utf-8-sig")).get("project", {})
        except (OSError, ValueError) as error:
            raise ConfigError(f"cannot read {path}: {error}") from None
        self.wanted += [_parse(line, path) for line in project.get("dependencies", ())]


def _parse(line: str, path: Path) -> Requirement:
    try:
        return Requirement(line)
    except InvalidRequirement:
        raise ConfigError(
            f"{path} has the line {line!r}: install that package, and list it by its name"
        ) from None
