"""Reads pip's requirements files."""

import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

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


def _parse(line: str, path: Path) -> Requirement:
    try:
        return Requirement(line)
    except InvalidRequirement:
        raise ConfigError(
            f"{path} has the line {line!r}: install that package, and list it by its name"
        ) from None
