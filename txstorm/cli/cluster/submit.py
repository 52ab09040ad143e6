"""`txstorm submit`."""

import re
import sys
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from twisted.python import usage

from txstorm.cli.cluster.options import NimbusCommand, say, seconds
from txstorm.cluster.files import load_topology, merge_conf
from txstorm.cluster.storm.client import archive
from txstorm.cluster.storm.client.java_classes import ask_classes
from txstorm.cluster.storm.client.nimbus import Nimbus
from txstorm.cluster.storm.client.project import Project
from txstorm.cluster.storm.client.submission import STATS_INTERVAL, Submission
from txstorm.cluster.storm.client.watch import wait_until_up
from txstorm.cluster.storm.resources import blob_names
from txstorm.cluster.storm.security import login_files
from txstorm.cluster.topology_source import find_source
from txstorm.config import KEYS, MIB
from txstorm.errors import ClusterError, ConfigError
from txstorm.service.options import TopologyOptions, whole_number
from txstorm.streamparse.project import CONFIG, StreamparseProject
from txstorm.terminal.console import StandardStreams
from txstorm.wording import count

_MOST_NAMED = 10


class Options(NimbusCommand, TopologyOptions):
    synopsis = "FILE.py [--name NAME] [--workers N] [--config storm.yaml] [-o KEY=VALUE]..."
    longdesc = (
        "Sends the file's folder, its requirements and txstorm to a Storm cluster, and waits until "
        "the topology's workers are up."
    )
    optParameters: Any = [
        ["name", None, None, "The topology's name; by default the file's."],
        ["workers", "w", None, "How many; by default topology.workers.", whole_number],
        ["jar", None, None, "The jar that holds the Java components.", Path],
        ["python", None, "python3", "The command that starts Python on the nodes."],
        ["python-version", None, None, "The nodes' release of Python, if it is not this one."],
        ["timeout", None, 180, "Seconds to wait for the workers; 0 does not wait.", seconds],
    ]
    optFlags = [
        ["fresh", None, "Discard the checkpoints, and replace the files that sinks have written."],
        ["insecure", None, "Let a topology with Java components have open links."],
    ]

    def __init__(self) -> None:
        NimbusCommand.__init__(self)
        for name in "include", "exclude", "requirements", "platform":
            self[name] = []

    def opt_requirements(self, file: str) -> None:
        """By default, requirements.txt beside the file. May be repeated."""
        self["requirements"].append(Path(file))

    opt_r = opt_requirements

    def opt_platform(self, tags: str) -> None:
        """The nodes' newest wheel tag, such as manylinux_2_28_x86_64, if it is not ours."""
        self["platform"] += filter(None, tags.split(","))

    def opt_include(self, pattern: str) -> None:
        """Send files that match, though they would be left out. May be repeated."""
        self["include"].append(pattern)

    def opt_exclude(self, pattern: str) -> None:
        """Leave out files that match. May be repeated."""
        self["exclude"].append(pattern)

    def postOptions(self) -> None:
        if not re.fullmatch(r"3\.(1[1-9]|[2-9]\d)", self["python-version"] or "3.11"):
            raise usage.UsageError("--python-version takes a release from 3.11, such as 3.12")
        self.override(KEYS["topology_name"], "name")
        self.override(KEYS["workers"], "workers")
        self.override(KEYS["insecure"], "insecure")

    def act(self) -> None:
        if not find_spec("packaging"):
            raise ClusterError(
                "this command needs packaging, from the `cluster` extra: "
                "pip install '.[cluster]' in txstorm's folder"
            )
        files, overrides = self.read_files(), self.overrides
        path, topology = load_topology(self["topology"], files | overrides)
        legacy = StreamparseProject.find(path, files | overrides)
        defaults: dict[str, object] = {KEYS["topology_name"]: path.stem}
        if legacy and legacy.node_count:
            defaults[KEYS["workers"]] = legacy.node_count
        conf = merge_conf(defaults, files, topology.config, overrides)

        streams = StandardStreams()

        def warn(text: str) -> None:
            streams.erase_progress()
            say(text)

        nimbus = self.find_nimbus(warn)
        cluster, nimbus_conf = nimbus.call("getClusterInfo"), nimbus.conf()
        classes = ask_classes(topology, self["jar"])
        submission = Submission(
            topology, conf, cluster, nimbus_conf, self["python"], classes.confs, bool(self["fresh"])
        )
        if submission.is_mixed and self["workers"]:
            raise ConfigError(
                "drop --workers: keeping Python and Java apart decides how many there are"
            )
        archive.check_jar(self["jar"], submission.layout)
        for warning in *classes.warnings, *submission.warnings:
            say(f"warning: {warning}")

        try:
            with TemporaryDirectory(prefix="txstorm-") as folder:
                packed = self._pack(path, legacy, submission, Path(folder))
                nimbus.submit(
                    submission.name,
                    lambda leader: _upload(leader, packed, streams),
                    submission.conf,
                    submission.structure,
                    submission.options(),
                )
            say(f"submitted {submission.name}; {_describe_links(submission)}")
            if not self["timeout"]:
                return
            java = submission.layout.java_components
            if java:  # JVM workers follow the cluster's setting, not the topology's.
                interval = nimbus_conf[STATS_INTERVAL]
                say(f"its JVM workers first report {interval} s after they start")
            show = streams.show_progress
            workers = wait_until_up(nimbus, submission.name, java, self["timeout"], show, warn)
        finally:
            streams.erase_progress()
        say(f"{submission.name} is up, on {count(workers, 'worker')}")

    def _pack(
        self, path: Path, legacy: StreamparseProject | None, submission: Submission, folder: Path
    ) -> Path:
        from packaging.requirements import Requirement  # Only now: --help needs no extra.

        from txstorm.cluster.storm.client import packages
        from txstorm.cluster.storm.client.requirements import Requirements
        from txstorm.cluster.storm.client.target import Target

        layout = submission.layout
        private = [*self.config_files, *filter(None, [self["jar"]])]
        private += login_files(self.client_conf())
        source = find_source(self["topology"])
        if legacy:
            source = source.as_script()
        project = Project(path, self["include"], self["exclude"], private, legacy, source.packages)
        if legacy:
            project.files[CONFIG] = folder / CONFIG
            project.files[CONFIG].write_text(legacy.config_for_nodes())
        for name, reason in list(project.left_out.items())[:_MOST_NAMED]:
            say(f"left out {name}, as {reason}; --include sends it")
        if len(project.left_out) > _MOST_NAMED:
            say(f"left out {len(project.left_out) - _MOST_NAMED} more")

        for blob in blob_names(layout.conf):
            for name in [name for name in project.files if name.partition("/")[0] == blob]:
                del project.files[name]
                say(f"left out {name}, as the blob {blob} takes its place")

        requirements = Requirements()
        if legacy and legacy.requirements.exists() and not self["requirements"]:
            requirements.read(legacy.requirements)
        elif not self["requirements"]:
            requirements.read_usual(source)
        for file in self["requirements"]:
            requirements.read(file)
        # txstorm decides which releases of these it needs.
        wanted = [one for one in requirements.wanted if one.name not in ("pystorm", "streamparse")]
        wanted.append(Requirement(f"txstorm[{','.join(submission.extras)}]"))
        if "streamparse" in sys.modules:
            wanted.append(Requirement("streamparse"))

        target = Target(self["python-version"], self["platform"])
        distributions = packages.resolve(replace(requirements, wanted=wanted), target, folder)
        files = packages.own_files(compiled=target.is_like_ours)
        for distribution in distributions:
            sent, left_out = packages.installed_files(distribution)
            files |= sent
            if left_out:
                say(
                    f"left out {count(len(left_out), 'file')} that {distribution.name} installs "
                    f"outside site-packages, such as {left_out[0]}: if it needs them, move it "
                    "from the requirements to a virtual environment on the nodes, for --python"
                )

        name = f"{source.module or project.topology_name}:{source.class_name}".rstrip(":")
        manifest = archive.make_manifest(
            name, layout, target.python, submission.chosen, submission.conf
        )
        packed = folder / "topology.jar"
        archive.write_archive(packed, self["jar"], manifest, project.files, files)
        say(f"packed {count(len(project.files), 'file')} and {len(distributions) + 1} packages")
        return packed


def _upload(nimbus: Nimbus, packed: Path, streams: StandardStreams) -> str:
    size = packed.stat().st_size

    def show(sent: int) -> None:
        streams.show_progress(f"{sent / MIB:.1f} of {size / MIB:.1f} MiB ({sent / size:.0%})")

    say(f"uploading {size / MIB:.1f} MiB")
    location = nimbus.upload(packed, show)
    streams.erase_progress()
    return location


def _describe_links(submission: Submission) -> str:
    if submission.layout.settings.tls:
        return "its links use TLS"
    if not submission.is_authenticated:
        return "its links are open to anyone who can reach a worker"
    return "its links are authenticated"
