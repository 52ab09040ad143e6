"""The nodes' Python and platform, as markers and wheel tags see them."""

import re
from collections.abc import Iterator, Sequence
from importlib.metadata import Distribution

from packaging import tags

from txstorm.cluster.storm.client.archive import THIS_PYTHON
from txstorm.errors import ConfigError

_OLD_NAMES = {
    "manylinux2014": "manylinux_2_17",
    "manylinux2010": "manylinux_2_12",
    "manylinux1": "manylinux_2_5",
}
_PLATFORM = re.compile(r"(?:(manylinux|musllinux|macosx)_(\d{1,2})_(\d{1,2})|linux)_([a-z]\w+)")


class Target:
    """With no `platforms`, the nodes' is this machine's."""

    def __init__(self, python: str | None = None, platforms: Sequence[str] = ()) -> None:
        self.python = python or THIS_PYTHON
        self.is_like_ours = self.python == THIS_PYTHON and not platforms
        self._platforms = list(dict.fromkeys(tag for top in platforms for tag in _up_to(top)))
        self.markers: dict[str, str] = {}
        """Those of PEP 508's variables that may differ from ours."""
        if self.python != THIS_PYTHON:
            self.markers["python_version"] = self.python
            for name in "python_full_version", "implementation_version":
                self.markers[name] = f"{self.python}.0"
        if platforms:
            self.markers |= _markers_of(platforms)

    @property
    def pip_options(self) -> list[str]:
        return [f"--python-version={self.python}", *(f"--platform={t}" for t in self._platforms)]

    def can_run(self, distribution: Distribution) -> bool:
        """Whether the wheel that it was installed from would do for the nodes too."""
        release = tuple(map(int, self.python.split(".")))
        # A wheel tagged `linux` was built against this machine's own libraries.
        platforms = [tag for tag in self._platforms if not tag.startswith("linux_")]
        usable = platforms or (["any"] if self._platforms else None)
        fitting = {
            *tags.cpython_tags(release, platforms=usable),
            *tags.compatible_tags(release, platforms=usable),
        }
        own = re.findall(r"(?m)^Tag: (\S+)", distribution.read_text("WHEEL") or "")
        return any(fitting & tags.parse_tag(tag) for tag in own)


def _parse(platform: str) -> re.Match[str]:
    old, _, machine = platform.partition("_")
    if found := _PLATFORM.fullmatch(f"{_OLD_NAMES.get(old, old)}_{machine}"):
        return found
    raise ConfigError(
        f"--platform takes a wheel's tag, not {platform!r}: for x86_64 nodes on which "
        "`ldd --version` says 2.28, it is manylinux_2_28_x86_64"
    )


def _up_to(platform: str) -> Iterator[str]:
    """Every tag that such a node can run, the best first. pip takes a tag to mean itself alone."""
    family, major, minor, machine = _parse(platform).groups()
    if family == "macosx":
        yield from tags.mac_platforms((int(major), int(minor)), machine)
        return
    for older in range(int(minor), -1, -1) if family else ():
        name = f"{family}_{major}_{older}"
        yield f"{name}_{machine}"
        yield from (f"{old}_{machine}" for old, new in _OLD_NAMES.items() if new == name)
    yield f"linux_{machine}"


def _markers_of(platforms: Sequence[str]) -> dict[str, str]:
    parsed = list(map(_parse, platforms))
    kinds = {("Darwin" if each[1] == "macosx" else "Linux", each[4]) for each in parsed}
    if len(kinds) > 1:
        raise ConfigError(
            "every node gets the same packages, so --platform must name one kind of machine"
        )
    system, machine = kinds.pop()
    return {
        "os_name": "posix",
        "sys_platform": system.lower(),
        "platform_system": system,
        "platform_machine": machine,
    }
