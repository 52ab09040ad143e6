"""One sandbox: its files, its settings and its daemons' commands."""

import os
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import yaml

from txstorm.cluster.sandbox.hosts import Host, enter
from txstorm.cluster.sandbox.release import ZOOKEEPER_JAR, has_ui
from txstorm.cluster.sandbox.secured import TLS_PORT, Security

NIMBUS_PORT = 6627
ZOOKEEPER_PORT = 2181
SLOTS = list(range(6700, 6712))

# Tuned for a quick start on few cores, not for throughput.
_SMALL_JVM = ["-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"]
_SETTINGS = {
    "supervisor.slots.ports": SLOTS,
    "supervisor.cpu.capacity": 100.0 * len(SLOTS),
    "supervisor.memory.capacity.mb": 1024.0 * len(SLOTS),
    "storm.metricstore.class": "org.apache.storm.metricstore.NoOpMetricStore",
    "storm.daemon.metrics.reporter.plugins": [],
    "worker.childopts": " ".join(["-Xmx%HEAP-MEM%m", *_SMALL_JVM]),
    "worker.heap.memory.mb": 256,
    "nimbus.monitor.freq.secs": 1,
    "nimbus.code.sync.freq.secs": 1,
    "supervisor.monitor.frequency.secs": 1,
    "task.refresh.poll.secs": 1,
    "executor.metrics.frequency.secs": 2,
    "ui.disable.http.binding": False,
    "logviewer.disable.http.binding": False,
}
RESOURCE_AWARE = {"storm.scheduler": "org.apache.storm.scheduler.resource.ResourceAwareScheduler"}


class Daemon(NamedTuple):
    title: str
    command: list[str]
    variables: dict[str, str]
    log: Path
    pid_file: Path


class Plan(msgspec.Struct, frozen=True):
    """What the process outside the namespaces tells the first one inside."""

    command: list[str]
    storm_home: str
    folder: str
    hosts: list[Host]
    ui_port: int
    #: Listening sockets of the outside, each with the port inside that it leads to.
    forwarded: dict[int, int]
    security: Security

    @property
    def runs_ui(self) -> bool:
        """A secured UI would need logins for browsers too."""
        return has_ui(Path(self.storm_home)) and not self.security.settings

    def path(self, *parts: str) -> Path:
        return Path(self.folder, *parts)

    def path_on(self, host: Host, *parts: str) -> Path:
        return self.path(*_subfolder(host), *parts)

    def logs_of(self, host: Host) -> Path:
        return self.path("logs", *_subfolder(host))

    def names_of(self, role: str) -> list[str]:
        return [host.name for host in self.hosts if role in host.roles]

    def write_files(self, settings: Mapping[str, Mapping[str, Any]]) -> None:
        """`settings` has the user's, by the host's name."""
        for host in self.hosts:
            self._write_host_files(host, settings[host.name])
        first = self.hosts[0]
        self.path_on(first, "conf", "zoo.cfg").write_text(
            f"{'secureClientPort' if self.security.is_tls else 'clientPort'}={ZOOKEEPER_PORT}\n"
            f"dataDir={self.path_on(first, 'zookeeper')}\n"
            "tickTime=1000\nmaxSessionTimeout=60000\nmaxClientCnxns=0\n"
            "forceSync=no\npreAllocSize=1024\nadmin.enableServer=false\n"
            + "".join(f"{key}={value}\n" for key, value in self.security.zookeeper_settings.items())
        )

    def seeds(self) -> list[tuple[str, int]]:
        port = TLS_PORT if self.security.is_tls else NIMBUS_PORT
        return [(name, port) for name in self.names_of("nimbus")]

    def kdc(self) -> Daemon:
        return self._daemon(self.hosts[0], "kdc", self.security.kdc)

    def zookeeper(self) -> Daemon:
        first = self.hosts[0]
        # Debian installs these with ZooKeeper, which needs them for its log and for TLS.
        more = (ZOOKEEPER_JAR.with_stem(name) for name in ("slf4j-simple", "netty-codec"))
        command = [
            *("java", "-Xmx128m", *_SMALL_JVM, "-cp", ":".join(map(str, [ZOOKEEPER_JAR, *more]))),
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
            *self.security.jvm_options.get(first.name, ()),
            "org.apache.zookeeper.server.ZooKeeperServerMain",
            str(self.path_on(first, "conf", "zoo.cfg")),
        ]
        return self._daemon(first, "zookeeper", command)

    def storm_daemons(self) -> list[Daemon]:
        daemons = [
            self._storm(host, role, f"{role}.{role.title()}")
            for host in self.hosts
            for role in host.roles
        ]
        if self.runs_ui:
            first = self.hosts[0]
            daemons += [
                self._storm(first, "ui", "ui.UIServer", "lib-webapp"),
                self._storm(first, "logviewer", "logviewer.LogviewerServer", "lib-webapp"),
            ]
        return daemons

    def _write_host_files(self, host: Host, settings: Mapping[str, Any]) -> None:
        conf = self.path_on(host, "conf")
        for folder in conf, self.path_on(host, "bin"), self.logs_of(host):
            folder.mkdir(parents=True)
        nimbuses = self.names_of("nimbus")
        names: dict[str, Any] = {
            "storm.zookeeper.servers": [self.hosts[0].name],
            "nimbus.seeds": nimbuses,
            # A Nimbus that lacks any topology's files will not take over as the leader.
            "topology.min.replication.count": len(nimbuses),
        }
        if host.is_alone:
            names["storm.local.hostname"] = host.name
        places = {
            "storm.local.dir": str(self.path_on(host, "local")),
            "storm.log4j2.conf.dir": str(conf),
            "storm.zookeeper.port": ZOOKEEPER_PORT,
            "nimbus.thrift.port": NIMBUS_PORT,
            "ui.port": self.ui_port,
            "logviewer.port": self.ui_port + 1,
        }
        (conf / "storm.yaml").write_text(
            yaml.safe_dump({**_SETTINGS, **names, **self.security.settings, **settings, **places})
        )
        for name in "worker.xml", "daemon.xml":
            shutil.copy(Path(__file__).with_name(name), conf)

    def _storm(self, host: Host, name: str, main_class: str, *more_jars: str) -> Daemon:
        conf = self.path_on(host, "conf")
        jars = [f"{self.storm_home}/{folder}/*" for folder in ("lib", "lib-common", *more_jars)]
        command = [
            *("java", "-Xmx384m", *_SMALL_JVM, "-cp", ":".join([str(conf), *jars])),
            *self.security.jvm_options.get(host.name, ()),
            f"-Dstorm.home={self.storm_home}",
            f"-Dstorm.log.dir={self.logs_of(host)}",
            f"-Dlogfile.name={name}.log",
            f"-Dlog4j.configurationFile={conf / 'daemon.xml'}",
            f"org.apache.storm.daemon.{main_class}",
        ]
        return self._daemon(host, name, command)

    def _daemon(self, host: Host, name: str, command: list[str]) -> Daemon:
        # As on a real node, `python3` is a plain interpreter, with none of our packages.
        programs = self.path_on(host, "bin"), Path(sys.base_prefix, "bin"), *os.get_exec_path()
        variables = {
            "STORM_CONF_DIR": str(self.path_on(host, "conf")),
            "PYTHONDONTWRITEBYTECODE": "",  # Or every worker would compile Twisted afresh.
            "PATH": os.pathsep.join(map(str, programs)),
        }
        return Daemon(
            name if host.is_alone else f"{name} on {host.name}",
            command if host == self.hosts[0] else [*enter(host, self.path()), *command],
            variables,
            self.logs_of(host) / f"{name}.log",
            self.path_on(host, f"{name}.pid"),
        )


def _subfolder(host: Host) -> list[str]:
    return [] if host.is_alone else [host.name]
