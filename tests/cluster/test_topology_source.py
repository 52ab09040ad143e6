"""A topology inside a package, named by its file or as `package.module:Class`."""

import sys
from pathlib import Path

import pytest

from support.processes import free_ports
from txstorm.cluster.files import load_topology
from txstorm.cluster.storm.client.project import Project
from txstorm.cluster.storm.client.requirements import Requirements
from txstorm.cluster.topology_source import find_source
from txstorm.errors import TopologyError

SOURCE = """
from txstorm import Spout
class Source(Spout):
    def next_tuple(self):
        print("ran in", __name__)
        self.finish()
"""
JOB = "from txstorm import Topology\nclass Job(Topology):\n    source = Source.spec()\n"
FILES = {
    "etl/__init__.py": "",
    "etl/source.py": SOURCE,
    "etl/colorsys.py": "raise AssertionError('it hides the standard library')",
    "etl/relative.py": f"from .source import Source\n{JOB}",
    "etl/absolute.py": f"from etl.source import Source\n{JOB}",
    "etl/neighbour.py": f"import colorsys\nfrom source import Source\n{JOB}",
    "etl/jobs/__init__.py": f"from ..source import Source\n{JOB}",
    "etl/jobs/daily.py": f"import common\nfrom ..source import Source\n{JOB}",
    "etl/broken/__init__.py": "import not_installed",
    "common.py": "",
    "unused.py": "",
    "bare/source.py": SOURCE,
    "bare/job.py": f"from .source import Source\n{JOB}",
    "json/__init__.py": "",
    "json/job.py": SOURCE + JOB,
    "my-project/__init__.py": "",
    "my-project/job.py": SOURCE + JOB,
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def forget_modules_in(folder):
    for name, module in list(sys.modules.items()):
        own = getattr(module, "__dict__", {})
        if name == "bare" or str(own.get("__file__")).startswith(str(folder)):
            del sys.modules[name]


@pytest.fixture
def project(tmp_path, monkeypatch):
    write(tmp_path, FILES)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.delitem(sys.modules, "job", raising=False)  # The benchmarks have one.
    yield tmp_path
    forget_modules_in(tmp_path)


@pytest.mark.parametrize(
    ("name", "module", "sources_module"),
    [
        ("etl/relative.py", "etl.relative", "etl.source"),
        ("etl/absolute.py:Job", "etl.absolute", "etl.source"),
        ("etl/neighbour.py", "etl.neighbour", "source"),
        ("etl/jobs/daily.py", "etl.jobs.daily", "etl.source"),
        ("etl/jobs/__init__.py", "etl.jobs", "etl.source"),
        ("etl.relative:Job", "etl.relative", "etl.source"),
        ("etl.jobs", "etl.jobs", "etl.source"),
        ("bare.job", "bare.job", "bare.source"),
        ("json/job.py", "job", "job"),
        ("my-project/job.py", "job", "job"),
    ],
)
def test_a_name_leads_to_its_module(project, name, module, sources_module):
    _, topology = load_topology(name, {})
    assert topology is sys.modules[module].Job
    assert topology.source.component_class.__module__ == sources_module


def test_a_file_is_found_from_any_folder(project, monkeypatch):
    monkeypatch.chdir(project / "etl" / "jobs")
    assert load_topology("daily.py", {})[1].__module__ == "etl.jobs.daily"


@pytest.mark.parametrize(
    ("name", "complaint"),
    [
        ("etl/none.py:Job", "there is no topology file etl/none.py$"),
        ("none.py", "there is no topology file none.py$"),
        ("etl.none:Job", "no topology file or module etl.none: run this in the folder"),
        ("none.job", "no topology file or module none.job"),
        ("etl.source.deeper", "no topology file or module etl.source.deeper"),
        ("etl.relative:Other", "has the topologies Job"),
        ("etl.broken.job", "(?s)will not import.*No module named 'not_installed'"),
        ("bare", "bare has no file of its own"),
        ("bare/job.py", "give its folder an __init__.py"),
    ],
)
def test_a_wrong_name_is_explained(project, name, complaint):
    with pytest.raises(TopologyError, match=complaint):
        load_topology(name, {})


def files_to_send(name):
    load_topology(name, {})
    source = find_source(name)
    return Project(source.path, [], [], [], None, source.packages).files


@pytest.mark.parametrize("name", ["etl/jobs/daily.py", "etl.jobs.daily"])
def test_submit_sends_the_package_and_what_it_imports_from_beside_it(project, name):
    wanted = {name for name in FILES if name.startswith("etl/")} | {"common.py"}
    assert set(files_to_send(name)) == wanted


def test_submit_makes_no_package_of_a_scripts_folder(project):
    assert set(files_to_send("my-project/job.py")) == {"job.py"}


def test_submit_sends_only_its_own_package_from_site_packages(project):
    packages = project / "site-packages"
    metadata = {"etl-1.dist-info/METADATA": "Name: my-etl", "etl-1.dist-info/top_level.txt": "etl"}
    write(packages, FILES | metadata)
    sys.path.insert(0, str(packages))
    load_topology("etl.jobs.daily", {}, elsewhere := project / "bare")
    source, requirements = find_source("etl.jobs.daily", elsewhere), Requirements()
    requirements.read_usual(source)
    assert source.packages == [packages / "etl"]
    assert list(map(str, requirements.wanted)) == ["my-etl"]


@pytest.mark.parametrize("root", [".", "src"])
def test_a_packages_requirements_are_found_in_its_project(project, root):
    def wanted():
        requirements = Requirements()
        requirements.read_usual(find_source(f"shop/{root}/app/job.py"))
        return list(map(str, requirements.wanted))

    write(Path("shop", root), {"app/__init__.py": "", "app/job.py": ""})
    assert wanted() == []
    write(Path("shop"), {"pyproject.toml": '\ufeff[project]\r\ndependencies = ["redis>=5"]\r\n'})
    assert wanted() == ["redis>=5"]
    write(Path("shop"), {"requirements.txt": "numpy"})
    assert wanted() == ["numpy"]


@pytest.mark.large
@pytest.mark.parametrize("name", ["etl/relative.py", "etl.absolute:Job"])
def test_every_command_takes_it(shell, name):
    write(shell.folder, {file: text for file, text in FILES.items() if file.startswith("etl/")})
    assert shell.run("txstorm", "check", name).status == 0
    run = shell.run("txstorm", "run", name, "--workers=2")
    assert (run.status, run.out) == (0, "ran in etl.source\n")
    (port,) = free_ports(1)
    shell.assign(name, [port])
    worker = shell.worker(name, port).wait()
    assert (worker.status, "ran in etl.source\n" in worker.out) == (0, True)
