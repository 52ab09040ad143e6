"""One sandbox: its files, its settings and its daemons' commands."""

import shutil
from pathlib import Path
from typing import Any

import msgspec
import yaml

from txstorm.cluster.sandbox.release import ZOOKEEPER_JAR, has_ui

NIMBUS_PORT = 6627
ZOOKEEPER_PORT = 2181
SLOTS = list(range(6700, 6712))

# Tuned for a quick start on few cores, not for throughput.
_SMALL_JVM = ["-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"]
_SETTINGS = {
    "storm.local.hostname": "127.0.0.1",
    "storm.zookeeper.servers": ["127.0.0.1"],
    "nimbus.seeds": ["127.0.0.1"],
    "supervisor.slots.ports": SLOTS,
    "supervisor.cpu.capacity": 100.0 * len(SLOTS),
    "supervisor.memory.capacity.mb": 1024.0 * len(SLOTS),
    "storm.metricstore.class": "org.apache.storm.metricstore.NoOpMetricStore",
    "storm.daemon.metrics.reporter.plugins": [],
    "worker.childopts": " ".join(["-Xmx%HEAP-MEM%m", *_SMALL_JVM]),
    "worker.heap.memory.mb": 256,
    "nimbus.monitor.freq.secs": 1,
    "supervisor.monitor.frequency.secs": 1,
    "task.refresh.poll.secs": 1,
    "executor.metrics.frequency.secs": 2,
    "ui.disable.http.binding": False,
    "logviewer.disable.http.binding": False,
}
RESOURCE_AWARE = {"storm.scheduler": "org.apache.storm.scheduler.resource.ResourceAwareScheduler"}


class Plan(msgspec.Struct, frozen=True):
    """What the process outside the namespaces tells the first one inside."""

    command: list[str]
    storm_home: str
    folder: str
    ui_port: int
    #: Listening sockets of the outside, each with the port inside that it leads to.
    forwarded: dict[int, int]

    def path(self, *parts: str) -> Path:
        return Path(self.folder, *parts)

    def write_files(self, settings: dict[str, Any]) -> None:
        for name in "conf", "logs":
            self.path(name).mkdir()
        places = {
            "storm.local.dir": str(self.path("local")),
            "storm.log4j2.conf.dir": str(self.path("conf")),
            "storm.zookeeper.port": ZOOKEEPER_PORT,
            "nimbus.thrift.port": NIMBUS_PORT,
            "ui.port": self.ui_port,
            "logviewer.port": self.ui_port + 1,
        }
        self.path("conf", "storm.yaml").write_text(yaml.safe_dump(_SETTINGS | settings | places))
        self.path("conf", "zoo.cfg").write_text(
            f"clientPort={ZOOKEEPER_PORT}\ndataDir={self.path('zookeeper')}\n"
            "tickTime=1000\nmaxSessionTimeout=60000\nmaxClientCnxns=0\n"
            "forceSync=no\npreAllocSize=1024\nadmin.enableServer=false\n"
        )
        for name in "worker.xml", "daemon.xml":
            shutil.copy(Path(__file__).with_name(name), self.path("conf"))

    def daemons(self) -> dict[str, list[str]]:
        commands = {
            "zookeeper": [
                *("java", "-Xmx128m", *_SMALL_JVM, "-cp", str(ZOOKEEPER_JAR)),
                "org.apache.zookeeper.server.ZooKeeperServerMain",
                str(self.path("conf", "zoo.cfg")),
            ],
            "nimbus": self._storm("nimbus", "nimbus.Nimbus"),
            "supervisor": self._storm("supervisor", "supervisor.Supervisor"),
        }
        if has_ui(Path(self.storm_home)):
            commands["ui"] = self._storm("ui", "ui.UIServer", "lib-webapp")
            commands["logviewer"] = self._storm(
                "logviewer", "logviewer.LogviewerServer", "lib-webapp"
            )
        return commands

    def _storm(self, name: str, main_class: str, *more_jars: str) -> list[str]:
        jars = [f"{self.storm_home}/{folder}/*" for folder in ("lib", *more_jars)]
        return [
            *("java", "-Xmx384m", *_SMALL_JVM, "-cp", ":".join([str(self.path("conf")), *jars])),
            f"-Dstorm.home={self.storm_home}",
            f"-Dstorm.log.dir={self.path('logs')}",
            f"-Dlogfile.name={name}.log",
            f"-Dlog4j.configurationFile={self.path('conf', 'daemon.xml')}",
            f"org.apache.storm.daemon.{main_class}",
        ]
