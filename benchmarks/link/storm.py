"""Builds and tunes the JVM's ends."""

import subprocess
from pathlib import Path

from txstorm.cluster.sandbox.release import cached_release, fetch_release

NETTY = "org.apache.storm.shade.io.netty"
# The fastest that were found. A property that starts with `storm.` goes into Storm's configuration.
OPTIONS = [
    "-XX:+UseParallelGC",
    "-Xmn16m",
    "-Xms128m",
    "-XX:+AlwaysPreTouch",
    f"-D{NETTY}.leakDetection.level=disabled",
    f"-D{NETTY}.buffer.checkAccessible=false",
    f"-D{NETTY}.buffer.checkBounds=false",
    "-Dlog4j2.loggerContextFactory=org.apache.logging.log4j.simple.SimpleLoggerContextFactory",
    "-Dlink.pending=16000",
]


def fetch() -> None:
    if not cached_release().exists():
        fetch_release(cached_release())


def build(folder: Path) -> list[str]:
    """Compile into `folder`, and return the command that starts an end."""
    jars = f"{cached_release()}/lib-worker/*"
    sources = Path(__file__).with_name("java").glob("*.java")
    subprocess.run(["javac", "-proc:none", "-cp", jars, "-d", folder, *sources], check=True)
    return ["java", *OPTIONS, "-cp", f"{folder}:{jars}", "Ends"]
