"""`txstorm submit`."""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from packaging.requirements import Requirement

from txstorm.cli.cluster.manage import find_nimbus, say
from txstorm.cli.cluster.options import Submit
from txstorm.cluster.files import load_topology, merge_conf
from txstorm.cluster.storm.client import archive, packages
from txstorm.cluster.storm.client.nimbus import Nimbus
from txstorm.cluster.storm.client.project import Project
from txstorm.cluster.storm.client.submission import STATS_INTERVAL, Submission
from txstorm.cluster.storm.client.watch import wait_until_up
from txstorm.config import KEYS, MIB
from txstorm.errors import ConfigError
from txstorm.streamparse.project import CONFIG, StreamparseProject
from txstorm.terminal.console import StandardStreams
from txstorm.topology.layout import Layout
from txstorm.wording import count

_THIS_PYTHON = "{}.{}".format(*sys.version_info)
_MOST_NAMED = 10


def submit(options: Submit) -> None:
    files, overrides = options.read_files(), options.overrides
    path, topology = load_topology(options["topology"], files | overrides)
    legacy = StreamparseProject.find(path, files | overrides)
    defaults: dict[str, object] = {KEYS["topology_name"]: path.stem}
    if legacy and legacy.node_count:
        defaults[KEYS["workers"]] = legacy.node_count
    conf = merge_conf(defaults, files, topology.config, overrides)

    nimbus = find_nimbus(options)
    cluster, nimbus_conf = nimbus.call("getClusterInfo"), nimbus.conf()
    submission = Submission(topology, conf, cluster, nimbus_conf, options["python"])
    if submission.is_mixed and options["workers"]:
        raise ConfigError(
            "drop --workers: keeping Python and Java apart decides how many there are"
        )
    for warning in submission.warnings:
        say(f"warning: {warning}")
    archive.check_jar(options["jar"], submission.layout)

    streams = StandardStreams()

    def warn(text: str) -> None:
        streams.erase_progress()
        say(text)

    try:
        with TemporaryDirectory(prefix="txstorm-") as folder:
            packed = _pack(options, path, legacy, submission, Path(folder))
            location = _upload(nimbus, packed, streams)
        arguments = json.dumps(submission.conf), submission.structure, submission.options()
        nimbus.call("submitTopologyWithOpts", submission.name, location, *arguments)
        say(f"submitted {submission.name}; {_describe_links(submission.layout)}")
        if not options["timeout"]:
            return
        java = submission.layout.java_components
        if java:  # They go by the cluster's setting, never ours.
            say(f"its JVM workers first report {nimbus_conf[STATS_INTERVAL]} s after they start")
        show = streams.show_progress
        workers = wait_until_up(nimbus, submission.name, java, options["timeout"], show, warn)
    finally:
        streams.erase_progress()
    say(f"{submission.name} is up, on {count(workers, 'worker')}")


def _pack(
    options: Submit,
    path: Path,
    legacy: StreamparseProject | None,
    submission: Submission,
    folder: Path,
) -> Path:
    layout = submission.layout
    private = [*options.config_files, *filter(None, [options["jar"]])]
    project = Project(path, options["include"], options["exclude"], private, legacy)
    if legacy:
        project.files[CONFIG] = folder / CONFIG
        project.files[CONFIG].write_text(legacy.config_for_nodes())
    _report_left_out(project.left_out)

    requirements = [Requirement(f"txstorm[cluster{',tls' * layout.settings.tls}]")]
    if "streamparse" in sys.modules:
        requirements.append(Requirement("streamparse"))
    beside = path.with_name("requirements.txt")
    if legacy and legacy.requirements.exists():
        beside = legacy.requirements
    for file in options["requirements"] or filter(Path.exists, [beside]):
        listed = packages.read_requirements(file)
        # txstorm decides which releases of these it needs.
        requirements += [one for one in listed if one.name not in ("pystorm", "streamparse")]
    distributions = packages.resolve(requirements)

    python = options["python-version"] or _THIS_PYTHON
    platforms = [f"--platform={tag}" for tag in options["platform"]]
    is_like_ours = python == _THIS_PYTHON and not platforms
    files = packages.own_files(compiled=is_like_ours)
    if is_like_ours:
        for distribution in distributions:
            files |= packages.installed_files(distribution)
    else:
        target = [f"--python-version={python}", *platforms]
        files |= packages.fetch_files(distributions, target, folder / "wheels")

    class_name = options["topology"].partition(".py:")[2]
    manifest = archive.make_manifest(
        f"{project.topology_name}:{class_name}".rstrip(":"), layout, python, submission.chosen
    )
    packed = folder / "topology.jar"
    archive.write_archive(packed, options["jar"], manifest, project.files, files)
    say(f"packed {count(len(project.files), 'file')} and {len(distributions) + 1} packages")
    return packed


def _report_left_out(reasons: dict[str, str]) -> None:
    for name, reason in list(reasons.items())[:_MOST_NAMED]:
        say(f"left out {name}, as {reason}; --include sends it")
    if len(reasons) > _MOST_NAMED:
        say(f"left out {len(reasons) - _MOST_NAMED} more")


def _upload(nimbus: Nimbus, packed: Path, streams: StandardStreams) -> str:
    size = packed.stat().st_size

    def show(sent: int) -> None:
        streams.show_progress(f"{sent / MIB:.1f} of {size / MIB:.1f} MiB ({sent / size:.0%})")

    say(f"uploading {size / MIB:.1f} MiB")
    location = nimbus.upload(packed, show)
    streams.erase_progress()
    return location


def _describe_links(layout: Layout) -> str:
    if layout.settings.tls:
        return "its links use TLS"
    if layout.java_components:
        return "its links are open to anyone who can reach a worker"
    return "its links are authenticated"
