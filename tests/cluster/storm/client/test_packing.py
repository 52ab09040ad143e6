import os
import py_compile
import subprocess
import sys
from zipfile import ZipFile

import pytest
from packaging.requirements import Requirement

from txstorm import JavaSpout, Topology
from txstorm.cluster.storm.client import archive, packages, project
from txstorm.cluster.storm.client.requirements import Requirements
from txstorm.cluster.storm.client.target import Target
from txstorm.errors import ClusterError, ConfigError
from txstorm.topology.layout import Layout


class Job(Topology):
    source = JavaSpout.spec(full_class_name="com.example.Source")


def resolve(*lines):
    return packages.resolve(Requirements(list(map(Requirement, lines))), Target(), None)


def make_files(folder, *names, text=""):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def make_jar(path, *names):
    with ZipFile(path, "w") as jar:
        for name in names:
            jar.writestr(name, "")
    return path


def test_a_project_is_its_code_and_data_without_clutter_or_secrets(tmp_path):
    wanted = ["job.py", "lib/__init__.py", "lib/secrets.py", "data/wörds.txt", ".gitignore"]
    clutter = [".env", ".aws/config", "env/pyvenv.cfg", "env/lib/a.py", "lib/__pycache__/a.pyc"]
    clutter += ["requirements.txt", "requirements-dev.txt", "pip.conf"]
    secret = ["prod.env", "data/Secrets.json", "worker.p12", "storm.yaml", "mine.yaml", "local.py"]
    secret += ["krb5cc_1000"]
    make_files(tmp_path, *wanted, *clutter, *secret)
    make_files(tmp_path, "deploy", text="-----BEGIN OPENSSH PRIVATE KEY-----")
    make_files(tmp_path, "login.conf", text='StormClient\r\n{ M required password="hush"; };')
    make_files(tmp_path, ".gitignore", text="local.py")
    (tmp_path / "elsewhere").symlink_to(tmp_path.parent)
    subprocess.run(["git", "init", "--quiet"], cwd=tmp_path, check=True)

    found = project.Project(tmp_path / "job.py", [], [], [tmp_path / "mine.yaml"])
    assert found.files.keys() == set(wanted) - {".gitignore"}
    assert found.left_out.keys() == {*secret, "deploy", "login.conf", "elsewhere"}


def test_patterns_override_that(tmp_path):
    make_files(tmp_path, "job.py", "certs/ca.pem", "certs/own.pem", "tests/a.py", "big.csv")
    (tmp_path / "certs" / "up").symlink_to(tmp_path)
    found = project.Project(tmp_path / "job.py", ["./certs/ca.pem", "up"], ["tests/", "*.csv"], [])
    assert found.files.keys() == {"job.py", "certs/ca.pem"}


def test_a_pattern_reaches_into_a_folder_that_is_left_out(tmp_path):
    make_files(tmp_path, "job.py", ".models/en.bin", ".models/fr.bin")
    found = project.Project(tmp_path / "job.py", [".models/en.bin"], [], [])
    assert found.files.keys() == {"job.py", ".models/en.bin"}


def test_a_huge_folder_is_refused(tmp_path):
    make_files(tmp_path, "job.py")
    with open(tmp_path / "dump.bin", "wb") as file:
        file.truncate(project.MAX_BYTES + 1)
    with pytest.raises(ClusterError, match=r"such as dump\.bin"):
        project.Project(tmp_path / "job.py", [], [], [])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_requirements_as_people_write_them(tmp_path, encoding):
    lines = ["a[x]>=1 # why", "", "--no-index", "b==2 \\", "  --hash=sha256:00", "-r more.txt"]
    (tmp_path / "all.txt").write_bytes("\r\n".join(lines).encode(encoding))
    (tmp_path / "more.txt").write_text("c\n-r all.txt\n")
    found = Requirements()
    found.read(tmp_path / "all.txt")
    assert set(map(str, found.wanted)) == {"a[x]>=1", "b==2", "c"}
    assert set(found.indexes) == {"--no-index"}


@pytest.mark.parametrize("line", ["-e .", "./vendor/a.whl"])
def test_a_requirement_needs_a_name(tmp_path, line):
    make_files(tmp_path, "all.txt", text=line)
    with pytest.raises(ConfigError, match="list it by its name"):
        Requirements().read(tmp_path / "all.txt")


def test_requirements_bring_what_they_need():
    def names(*lines):
        return {one.name.lower() for one in resolve(*lines)}

    assert {"twisted", "attrs"} <= names("twisted") == names("twisted", "pytest; os_name == 'nt'")
    assert "pyopenssl" in names("twisted[tls]") - names("twisted")
    assert {"rich", "pygments"} <= names("txstorm", "rich") - names("txstorm")


@pytest.mark.parametrize(
    ("line", "message"), [("not-here", "not-here is not installed"), ("twisted<2", "twisted is at")]
)
def test_a_requirement_must_be_met_here(line, message):
    with pytest.raises(ClusterError, match=message):
        resolve(line)


@pytest.mark.large
def test_the_archive_runs_on_a_bare_python(tmp_path):
    files = packages.own_files(compiled=True)
    for distribution in resolve("txstorm[cluster]"):
        files |= packages.installed_files(distribution)[0]
    jar = make_jar(tmp_path / "in.jar", "com/example/Source.class")
    manifest = archive.make_manifest("job.py", Layout(Job, {}), archive.THIS_PYTHON)
    archive.write_archive(tmp_path / "out.jar", jar, manifest, {"job.py": jar}, files)
    with ZipFile(tmp_path / "out.jar") as packed:
        packed.extractall(tmp_path / "node")
    for name in "com/example/Source.class", "resources/boot.py", "resources/app/job.py":
        assert (tmp_path / "node" / name).exists()
    assert not list((tmp_path / "node").glob("**/twisted/**/test"))

    code = "import kazoo.client, twisted.plugins.txstorm_worker, txstorm.cluster.storm.thrift"
    folder = tmp_path / "node/resources/site-packages"
    subprocess.run([sys.executable, "-ES", "-c", code], cwd=folder, check=True)


def test_bytecode_travels_unless_it_is_stale(tmp_path):
    files = {name: tmp_path / name for name in ("fresh.py", "edited.py")}
    make_files(tmp_path, *files, text="print('old')")
    for source in files.values():
        py_compile.compile(source, invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)
    make_files(tmp_path, "edited.py", text="print('newer')")
    manifest = archive.make_manifest("job.py", Layout(Job, {}), archive.THIS_PYTHON)
    archive.write_archive(tmp_path / "out.jar", None, manifest, {}, files)
    with ZipFile(tmp_path / "out.jar") as packed:
        packed.extractall(tmp_path / "node")

    folder = tmp_path / "node/resources/site-packages"
    os.utime(folder / "fresh.py", (0, 0))
    command = [sys.executable, "-ESv", "-c", "import fresh, edited"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.stdout == "old\nnewer\n"
    assert f"code object from '{folder}/__pycache__/fresh." in done.stderr


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        (None, "name its jar with --jar"),
        (["Other.class"], "com.example.Source, which is not in"),
        (["com/example/Source.class", "defaults.yaml"], "holds Storm itself"),
    ],
)
def test_the_jar_is_checked(tmp_path, entries, message):
    with pytest.raises(ClusterError, match=message):
        archive.check_jar(entries and make_jar(tmp_path / "a.jar", *entries), Layout(Job, {}))
