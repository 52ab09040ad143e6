"""What the sandbox runs: this machine's tools, and a release of Storm."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from txstorm.errors import ClusterError

STORM_VERSION = "2.8.3"
ZOOKEEPER_JAR = Path("/usr/share/java/zookeeper.jar")
# Each command, and the Debian package that has it.
_TOOLS = {
    "java": "default-jre-headless",
    "ip": "iproute2",
    "unshare": "util-linux",
    "setpriv": "util-linux",
    "nsenter": "util-linux",
    "mount": "mount",
    "hostname": "hostname",
    "ps": "procps",
}


def search_path() -> str:
    """PATH, with the folders where Debian keeps `ip` from ordinary users."""
    return os.pathsep.join([*os.get_exec_path(), "/usr/sbin", "/sbin"])


def check_tools(with_maven: bool) -> None:
    if sys.platform != "linux":
        raise ClusterError("the sandbox needs Linux, for its namespaces")
    require_tools(_TOOLS | ({"mvn": "maven"} if with_maven else {}))


def require_tools(tools: dict[str, str]) -> None:
    """`tools` has the Debian package of each command. ZooKeeper is always required."""
    missing = {
        name: deb for name, deb in tools.items() if not shutil.which(name, path=search_path())
    }
    if not ZOOKEEPER_JAR.exists():
        missing[str(ZOOKEEPER_JAR)] = "libzookeeper-java"
    if missing:
        raise ClusterError(
            f"the sandbox needs {', '.join(missing)}. On Debian or Ubuntu: "
            f"apt-get install {' '.join(dict.fromkeys(missing.values()))}"
        )


def check_release(home: Path) -> None:
    for pattern in "lib/storm-server-*.jar", "lib-*/storm-client-*.jar":
        if not any(home.glob(pattern)):
            raise ClusterError(f"{home} is not an unpacked release of Storm: it has no {pattern}")


def has_ui(home: Path) -> bool:
    return any(home.glob("lib-webapp/storm-webapp-*.jar"))


def cached_release() -> Path:
    cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(cache, "txstorm", f"storm-{STORM_VERSION}").absolute()


def fetch_release(home: Path) -> None:
    """Lay Storm's jars out in `home` as a release does. It appears whole or not at all."""
    home.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=home.parent) as scratch:
        partial = Path(scratch, "storm")
        _copy_jars(partial / "lib", "--activate-profiles=daemons")
        _copy_jars(partial / "lib-worker")
        try:
            partial.rename(home)
        except OSError:
            check_release(home)  # Another sandbox got there first.


def _copy_jars(folder: Path, *options: str) -> None:
    maven = subprocess.run(
        [
            *("mvn", "--batch-mode", "--quiet", "--file", Path(__file__).with_name("pom.xml")),
            *options,
            "dependency:copy-dependencies",
            "-DincludeScope=runtime",
            f"-Dstorm.version={STORM_VERSION}",
            f"-DoutputDirectory={folder}",
        ],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    if maven.returncode:
        raise ClusterError(f"Maven could not fetch Storm {STORM_VERSION}:\n{maven.stdout}")
