"""How a command's settings are merged, and that none is lost without a word."""

import sys

import pytest
from twisted.python.usage import UsageError

from support.processes import free_ports
from txstorm.cli import run
from txstorm.cli.cluster.submit import Options as Submit
from txstorm.cluster.files import load_layout
from txstorm.errors import ConfigError

AUTHENTICATION = "storm.messaging.netty.authentication"
SECRET = "storm.zookeeper.topology.auth.payload"
KEYSTORE = "storm.messaging.netty.tls.keystore"
JOB = f"""
from txstorm import Spout, Topology
class Show(Spout):
    def next_tuple(self):
        self.finish()
    def initialize(self, conf, context):
        print("got", conf.get("{SECRET}"), conf.get("{AUTHENTICATION}"))
class Job(Topology):
    config = {{"topology.tasks": 2}}
    show = Show.spec()
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    """The settings that a command gets from the files that hold `texts`."""

    def load_with(*texts, words=()):
        for number, text in enumerate(texts):
            (tmp_path / f"{number}.yaml").write_text(text)
        options = run.Options()
        options.parseOptions(["job.py", *(f"-c{n}.yaml" for n in range(len(texts))), *words])
        return load_layout("job.py", options.overrides, options.read_files()).conf

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "job.py").write_text(JOB)
    return load_with


def test_a_later_file_keeps_what_an_earlier_one_turned_on(load):
    conf = load(f"{AUTHENTICATION}: true\n{SECRET}: old", f"{SECRET}: new")
    assert (conf[AUTHENTICATION], conf[SECRET]) == (True, "new")


def test_a_null_in_a_file_does_not_unset_the_topologys_value(load):
    assert load("topology.tasks: null")["topology.tasks"] == 2
    assert load(words=["-o", "topology.tasks=null"])["topology.tasks"] is None


@pytest.mark.parametrize("key", [SECRET, f"{KEYSTORE}.password"])
@pytest.mark.parametrize(
    "text", ["${STORM_SECRET}", "a-${KEY:-b}", "$STORM_SECRET", "$(cat key)", "{{ key }}", "%KEY%"]
)
def test_a_variable_is_never_taken_as_a_secret(load, key, text):
    with pytest.raises(ConfigError, match=f"{key} looks like a variable.*set {key}.env"):
        load(f"{key}: '{text}'")


@pytest.mark.parametrize("text", ["pa$$word", "$ecret", "a{b}%"])
def test_a_secret_may_hold_such_characters(load, text):
    assert load(f"{SECRET}: '{text}'")[SECRET] == text


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (f"{AUTHENTICATION}: true\na: 1\n{AUTHENTICATION}: false", "set twice, on lines 1 and 3"),
        ("mine: {a: 1, a: 2}", "a is set twice"),
        ("storm.messaging:\n  netty:\n    authentication: true", "nests keys under"),
        ("a: 1\n---\nb: 2", "single document"),
        (f"{SECRET}: 'hunter2", "at line 1"),
    ],
)
def test_a_file_that_would_lose_a_setting_is_refused(load, text, complaint):
    with pytest.raises(ConfigError, match=complaint) as refusal:
        load(text)
    assert "hunter2" not in str(refusal.value)


def test_a_repeat_that_loses_nothing_is_allowed(load):
    conf = load("a: 1\na: 1\nbase: &base {x: 1, y: 1}\nmine: {<<: *base, y: 2}")
    assert (conf["a"], conf["mine"]) == (1, {"x": 1, "y": 2})


@pytest.mark.parametrize("setting", ["colour=#fff", "title=Room #4", "input =a.txt"])
def test_an_option_that_would_lose_some_text_is_refused(load, setting):
    with pytest.raises(UsageError):
        load(words=["-o", setting])


@pytest.mark.parametrize(
    ("words", "warning"),
    [
        (["-w2", "--workers=3"], "--workers is given twice: using 3, not 2"),
        (["-otopology.workers=2", "-otopology.workers=3"], "the last -o wins"),
        (["-w3", "-otopology.workers=2"], "--workers wins"),
    ],
)
def test_a_value_that_the_same_command_replaces_is_named(load, capsys, words, warning):
    assert load(words=words)["topology.workers"] == 3
    assert warning in capsys.readouterr().err


def test_submit_keeps_every_value_of_an_option_that_lists_things():
    options = Submit()
    words = "job.py -r a -r b --platform=x,y --platform=z --nimbus=m --nimbus=n --insecure"
    options.parseOptions(words.split())
    assert [path.name for path in options["requirements"]] == ["a", "b"]
    assert options["platform"] == ["x", "y", "z"]
    assert options.client_conf()["nimbus.seeds"] == ["m", "n"]
    assert options.overrides["txstorm.messaging.insecure"] is True


def test_run_uses_the_users_secret_and_warns_once_of_what_it_does_not_use(shell):
    shell.write("a.yaml", f"{SECRET}: mine\n{AUTHENTICATION}: false\n{KEYSTORE}.path: a.pem")
    done = shell.run("txstorm", "run", shell.write("job.py", JOB), "-w2", "-c", "a.yaml")
    assert (done.status, done.out) == (0, "got mine True\n" * 2)
    assert [done.err.count(text) for text in ("stays on", "not encrypted")] == [1, 1]


@pytest.mark.large
def test_assign_check_and_twistd_read_files_as_run_does(shell):
    (port,), job = free_ports(1), shell.write("job.py", JOB)
    files = "-c", shell.write("a.yaml", f"{SECRET}: mine")
    files += "-c", shell.write("b.yaml", "topology.tasks: 5")
    shell.assign(job, [port], *files)
    assert "[2, 3]" in (shell.folder / "assignment.yaml").read_text()
    worker, check = shell.worker(job, port, *files), shell.run("txstorm", "check", job, *files)
    assert (worker.wait().status, worker.out.count("got mine None"), check.status) == (0, 2, 0)
    for log in worker.out, check.err:
        assert f"no peer is asked for it: set {AUTHENTICATION} to true" in log
