"""Builds and tunes the JVM's ends."""

import subprocess
from pathlib import Path

from txstorm.cluster.sandbox.release import cached_release, fetch_release

NETTY = "org.apache.storm.shade.io.netty"
# The fastest that were found. No change to Storm's own batch, buffer or watermark sizes helped.
OPTIONS = [
    "-XX:+UseParallelGC",
    "-Xmn64m",
    "-Xms256m",
    "-XX:+UseTransparentHugePages",
    "-XX:+AlwaysPreTouch",
    f"-D{NETTY}.leakDetection.level=disabled",
    f"-D{NETTY}.buffer.checkAccessible=false",
    f"-D{NETTY}.buffer.checkBounds=false",
    "-Dlog4j2.loggerContextFactory=org.apache.logging.log4j.simple.SimpleLoggerContextFactory",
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
