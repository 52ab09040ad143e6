"""What the cluster's commands do with no cluster."""

import sys

import pytest

from support.processes import BIN, free_ports

WITHOUT_THE_EXTRA = (
    "import sys; sys.modules.update(kazoo=None, packaging=None); "
    "from txstorm.cli.main import main; sys.exit(main())"
)


def test_every_seed_that_failed_is_named(shell, monkeypatch):
    seeds = [f"127.0.0.1:{port}" for port in free_ports(2)]
    monkeypatch.setenv("HOME", str(shell.folder))
    monkeypatch.delenv("TXSTORM_NIMBUS", raising=False)
    (shell.folder / ".storm").mkdir()
    shell.write(".storm/storm.yaml", f"nimbus.seeds: {seeds}")
    done = shell.run("txstorm", "list")
    assert done.status == 1
    assert "found no leading Nimbus" in done.err
    assert all(f"{seed}: " in done.err for seed in seeds)
    assert seeds[0] not in shell.run("txstorm", "list", "--nimbus", seeds[1]).err


def test_an_open_sandbox_does_not_get_the_login_for_a_real_cluster(shell, monkeypatch):
    (port,) = free_ports(1)
    for name in "HOME", "STORM_CONF_DIR":
        monkeypatch.setenv(name, str(shell.folder))
    shell.write("storm.yaml", "nimbus.thrift.client.use.tls: true")
    command = "txstorm", "list", f"--nimbus=127.0.0.1:{port}"
    monkeypatch.delenv("TXSTORM_SANDBOX", raising=False)
    assert "TLS is on" in shell.run(*command).err
    monkeypatch.setenv("TXSTORM_SANDBOX", str(shell.folder))
    assert "found no leading Nimbus" in shell.run(*command).err


def test_only_submit_needs_the_extra(shell):
    assert shell.run(sys.executable, "-c", WITHOUT_THE_EXTRA, "--version").status == 0
    done = shell.run(sys.executable, "-c", WITHOUT_THE_EXTRA, "submit", "job.py")
    assert (done.status, "the `cluster` extra" in done.err) == (1, True)


def test_run_refuses_a_java_component(shell):
    job = shell.topology("class Job(Topology):\n    kafka = JavaSpout.spec(full_class_name='K')")
    done = shell.run("txstorm", "run", job)
    assert done.status == 1
    assert "'kafka' is a Java component" in done.err


@pytest.mark.skipif(sys.platform != "linux", reason="The sandbox is for Linux.")
def test_the_sandbox_names_what_it_lacks(shell):
    done = shell.run("env", "PATH=/nonexistent", BIN / "txstorm", "sandbox", sys.executable)
    assert done.status == 1
    assert "apt-get install default-jre-headless" in done.err


def test_nimbus_is_not_started_outside_a_new_namespace(shell):
    done = shell.run(sys.executable, "-m", "txstorm.cluster.sandbox.inside", "no-such-folder")
    assert done.status == 1
    assert "refusing to start Nimbus" in done.err


def test_acting_as_another_user_is_refused(shell):
    (port,) = free_ports(1)
    done = shell.run("txstorm", "list", f"--nimbus=127.0.0.1:{port}", "-o", "storm.doAsUser=bob")
    assert (done.status, "acting as another user" in done.err) == (1, True)
