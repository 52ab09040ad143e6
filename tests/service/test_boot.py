"""From the Supervisor's command line to the choice of a worker."""

import ast
import io
import os
import shutil
import socket
import struct
import subprocess
import sys
import time
import venv
from pathlib import Path
from threading import Thread

import pytest
from kazoo.protocol.serialization import Create, SetData
from kazoo.security import OPEN_ACL_UNSAFE

from support.slots import TOPOLOGY_ID, Znodes, beats, make_slot
from txstorm.cluster.log_file import KEPT_LOGS
from txstorm.cluster.storm import slot as slot_module
from txstorm.cluster.storm.client.submission import _launch_options
from txstorm.cluster.storm.slot import Slot
from txstorm.cluster.storm.supervised.zookeeper import ClusterState
from txstorm.cluster.storm.thrift import storm, unpack
from txstorm.service import boot, launch

BARE_PYTHON = os.path.realpath(sys.executable)
THIS_PYTHON = "{}.{}".format(*sys.version_info)
LOG_WRITER = "org.apache.storm.LogWriter"
JAVA = ["java", "-server", "Worker", TOPOLOGY_ID, "node", "1", "1", "worker-id"]


@pytest.mark.parametrize("module", [boot, slot_module])
def test_python_3_6_can_parse_it_and_it_needs_only_the_standard_library(module):
    tree = ast.parse(Path(module.__file__).read_text(), feature_version=(3, 6))
    modules = [node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    modules += [node.names[0].name for node in ast.walk(tree) if isinstance(node, ast.Import)]
    assert {name.partition(".")[0] for name in modules} <= sys.stdlib_module_names


def test_beats_rise_and_old_ones_are_deleted(tmp_path):
    slot = make_slot(tmp_path, port=6700)
    for task in range(1, 100):
        slot.beat([range(task, task + 2)])
    found = beats(slot)
    assert [beat.executors[0].first for beat in found] == list(range(39, 100))
    assert len(list(slot.path("heartbeats").iterdir())) == 2 * len(found)
    last = found[-1]
    assert (last.topology_id, last.port, last.executors[0].last) == (TOPOLOGY_ID, 6700, 100)


@pytest.mark.parametrize(("timeout", "ahead"), [(30, 90), (200, 0)])
def test_a_first_beat_lasts_for_the_supervisors_start_allowance(
    tmp_path, monkeypatch, timeout, ahead
):
    slot = make_slot(tmp_path, {"supervisor.worker.timeout.secs": timeout})
    monkeypatch.setattr(time, "time", lambda: 1000)
    slot.beat_for_start()
    slot.beat()
    assert [beat.time for beat in beats(slot)] == [1000 + ahead, 1000]


def test_a_components_name_is_encoded_as_java_does(tmp_path):
    assert make_slot(tmp_path).errors_znode("a b/~*é").endswith("/a+b%2F%7E*%C3%A9")


def test_any_text_makes_an_error_that_fits_a_znode(tmp_path):
    text = "first \udc80" + "x" * 10**7 + "last"
    error = unpack(storm.ErrorInfo, make_slot(tmp_path).pack_error(text, "host"))
    assert len(error.error) < 21_000
    assert (error.error[:12], error.error[-4:], error.host) == ("first \\udc80", "last", "host")


@pytest.fixture
def zookeeper():
    """Answers one client, and keeps its requests. The cluster tests use a real one."""
    requests = []

    def serve():
        link, _ = server.accept()
        with link, link.makefile("rb") as stream:
            while size := stream.read(4):
                requests.append(stream.read(int.from_bytes(size)))
                link.sendall(struct.pack(">i16x", 16))

    with socket.create_server(("127.0.0.1", 0)) as server:
        Thread(target=serve, daemon=True).start()
        port = server.getsockname()[1]
        yield {"storm.zookeeper.servers": ["127.0.0.1"], "storm.zookeeper.port": port}, requests


def start_as_the_log_writer(slot, python):
    for module in boot, slot_module:
        shutil.copy(module.__file__, slot.path("resources"))
    options = _launch_options(python, has_jvms=False)
    command = [*options[options.index(LOG_WRITER) + 1 :], "-Dx=y", LOG_WRITER, *JAVA]
    return subprocess.Popen(command, cwd=slot.folder)


def fail_to_boot(slot, requests, python=BARE_PYTHON):
    """Returns what the UI would show, having checked the requests against kazoo's own."""
    with start_as_the_log_writer(slot, python) as process:
        assert process.wait(50) == 1
    assert os.listdir(slot.path("pids")) == [str(process.pid)]
    first, *_, last = beats(slot)
    assert last.time <= time.time() < first.time  # Only while it starts are they dated ahead.
    path = f"/storm/errors/{TOPOLOGY_ID}/s-last-error"
    create, overwrite = (request[8:] for request in requests[-3:-1])
    data = overwrite[8 + len(path) : -4]
    assert create == Create(path, data, OPEN_ACL_UNSAFE, 0).serialize()
    assert overwrite == SetData(path, data, -1).serialize()
    text = unpack(storm.ErrorInfo, data).error
    assert text in slot.path("artifacts", "worker.log").read_text()
    return text


def test_a_missing_python_is_named_in_the_log(tmp_path):
    slot = make_slot(tmp_path)
    assert start_as_the_log_writer(slot, "no such python").wait(50) == 127
    assert "no such python" in slot.path("artifacts", "worker.log").read_text()


def test_the_wrong_python_is_reported(tmp_path, zookeeper):
    conf, requests = zookeeper
    text = fail_to_boot(make_slot(tmp_path, conf, python="3.99"), requests)
    assert "packed for Python 3.99" in text
    assert f"is Python {THIS_PYTHON}: put python3.99 on the Supervisor's PATH" in text


def test_another_python_on_the_path_is_tried_once(tmp_path, zookeeper, monkeypatch):
    conf, requests = zookeeper
    (tmp_path / "python3.99").symlink_to(BARE_PYTHON)
    monkeypatch.setenv("PATH", str(tmp_path))
    text = fail_to_boot(make_slot(tmp_path, conf, python="3.99"), requests)
    assert f"but {tmp_path}/python3.99 on" in text


def test_another_python_that_does_not_run_is_not_switched_to(tmp_path, zookeeper, monkeypatch):
    conf, requests = zookeeper
    (tmp_path / "python3.99").symlink_to(shutil.which("false"))
    monkeypatch.setenv("PATH", str(tmp_path))
    assert f"but {BARE_PYTHON} on" in fail_to_boot(
        make_slot(tmp_path, conf, python="3.99"), requests
    )


def test_packages_that_do_not_import_are_reported(tmp_path, zookeeper):
    conf, requests = zookeeper
    slot = make_slot(tmp_path, conf, python=THIS_PYTHON)
    slot.path("resources", "site-packages").mkdir()
    slot.path("resources", "site-packages", "txstorm.so").write_text("for another platform")
    text = fail_to_boot(slot, requests)
    assert "do not import" in text
    assert "ImportError" in text


def test_the_nodes_own_packages_are_not_seen(tmp_path, zookeeper, monkeypatch):
    conf, requests = zookeeper
    slot = make_slot(tmp_path, conf, python=THIS_PYTHON)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setenv("PYTHONUSERBASE", str(tmp_path))
    theirs = tmp_path / "lib" / f"python{THIS_PYTHON}" / "site-packages"
    theirs.mkdir(parents=True)
    (theirs / "txstorm.py").write_text("1 / 0")
    assert "No module named 'txstorm'" in fail_to_boot(slot, requests)


def test_a_virtual_environments_packages_are_seen(tmp_path, zookeeper, monkeypatch):
    conf, requests = zookeeper
    slot = make_slot(tmp_path, conf, python=THIS_PYTHON)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    venv.create(tmp_path / "env", symlinks=True)
    (tmp_path / f"env/lib/python{THIS_PYTHON}/site-packages/txstorm.py").write_text(
        "import sys; raise ValueError(sys.flags.no_site)"
    )
    assert "ValueError: 0" in fail_to_boot(slot, requests, tmp_path / "env/bin/python")


def test_a_slots_imports_leave_out_the_reactor_and_what_it_never_uses():
    ours = "txstorm.service.launch, txstorm.service.twistd, "
    ours += "txstorm.cluster.storm.supervised.slot_deployment"
    script = f"import sys, {ours}; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-P", "-c", script], text=True).split()
    assert "kazoo" in modules
    assert {"twisted.internet.reactor", "twisted.web", "yaml", "rich"}.isdisjoint(modules)


class Became(Exception):
    pass


@pytest.fixture
def znodes(monkeypatch):
    def become(path, argv):
        raise Became(argv)

    znodes = Znodes()
    monkeypatch.setattr(ClusterState, "connect", lambda slot, conf: ClusterState(znodes, slot))
    monkeypatch.setattr(Slot, "capture_output", lambda slot: None)
    monkeypatch.setattr(os, "execvp", become)
    monkeypatch.setattr(os, "environ", {"PYTHONIOENCODING": "utf-8"})
    monkeypatch.chdir(".")
    return znodes


ACKER, PYTHON, JVM = range(1, 2), range(2, 3), range(3, 5)
MIXED = {"java_tasks": {"j": (3, 4)}}


@pytest.mark.parametrize(
    ("hand", "manifest", "python"),
    [
        ([ACKER], {}, True),
        ([ACKER, PYTHON], MIXED, True),
        ([ACKER], MIXED, False),
        ([ACKER, JVM[1:]], MIXED, False),
    ],
)
def test_a_slot_becomes_what_its_executors_need(tmp_path, znodes, hand, manifest, python):
    slot = make_slot(tmp_path, **manifest)
    znodes.assign({1: hand})
    if python:
        assert launch.launch(slot, JAVA) == ["storm-worker", "--slot", str(slot.path("slot.json"))]
        assert Path.cwd().name == "app"
    else:
        with pytest.raises(Became) as became:
            launch.launch(slot, JAVA)
        assert became.value.args == (JAVA,)
    assert [beat.time > time.time() for beat in beats(slot)] == [True] * python


def test_a_worker_and_its_children_get_the_packages_and_can_print_any_text(
    tmp_path, znodes, monkeypatch
):
    slot = make_slot(tmp_path)
    znodes.assign({1: [PYTHON]})
    monkeypatch.setattr(os, "environ", {"PYTHONPATH": "/theirs", "PATH": "/bin"})
    for name in "stdout", "stderr":
        monkeypatch.setattr(sys, name, io.TextIOWrapper(io.BytesIO(), "ascii"))
    launch.launch(slot, JAVA)
    for stream in sys.stdout, sys.stderr:
        print("é\udc80", file=stream, flush=True)
        assert stream.buffer.getvalue().decode() == "é\\udc80\n"
    assert os.environ == {
        "PYTHONPATH": f"{slot.path('resources', 'site-packages')}:/theirs",
        "PYTHONIOENCODING": "utf-8:backslashreplace",
        "PATH": f"{slot.path('resources', 'site-packages', 'bin')}:/bin",
        "TXSTORM_PYTHON": sys.executable,
    }


def test_a_worker_gets_the_variables_that_a_shell_drops(tmp_path, znodes):
    slot = make_slot(tmp_path, {"topology.environment": {"my.key": "a", "LD_LIBRARY_PATH": "b"}})
    znodes.assign({1: [PYTHON]})
    os.environ["LD_LIBRARY_PATH"] = "the Supervisor's"
    launch.launch(slot, JAVA)
    assert os.environ.items() >= {"my.key": "a", "LD_LIBRARY_PATH": "the Supervisor's"}.items()


def test_an_assignment_that_leaves_out_its_executors_has_none(tmp_path, znodes):
    znodes.put("assignments", storm.Assignment())
    assert launch.launch(make_slot(tmp_path), JAVA) == []


def test_a_slot_with_both_languages_gets_no_worker_and_says_what_to_do(
    tmp_path, znodes, monkeypatch
):
    reports = []
    monkeypatch.setattr(launch, "report_start_error", lambda slot, *report: reports.append(report))
    znodes.assign({1: [PYTHON, JVM], 2: [ACKER]})
    assert launch.launch(make_slot(tmp_path, **MIXED), JAVA) == []
    ((component, text, _),) = reports
    assert component == "s"
    assert "both Python components (s) and Java ones (j)" in text
    assert "--workers 3" in text


@pytest.mark.parametrize("cleaned_up", [True, False])
def test_a_finished_topology_is_not_run_again(tmp_path, znodes, monkeypatch, cleaned_up):
    slot, hearts, reports = make_slot(tmp_path), [], []
    monkeypatch.setattr(
        launch, "report_start_error", lambda slot, name, text, host: reports.append(text)
    )
    znodes.assign({1: [PYTHON]})
    state = ClusterState(znodes, slot)
    state.note_start([PYTHON, JVM])
    state.mark_finished()
    if cleaned_up:
        state.note_end([PYTHON])
    events = iter([lambda: None, lambda: znodes.put("assignments", None)])
    monkeypatch.setattr(launch.time, "sleep", lambda seconds: next(events)())
    monkeypatch.setattr(launch.Heartbeat, "start", lambda heart: hearts.append(heart.executors))
    assert launch.launch(slot, JAVA) == []
    assert (hearts, list(events)) == ([[PYTHON]], [])
    assert ["results may hold gaps" in text for text in reports] == [True] * (not cleaned_up)


def test_a_full_log_is_rotated_and_only_the_newest_are_kept(tmp_path):
    slot = make_slot(tmp_path)
    script = f"""if True:
        from txstorm.cluster import log_file
        from txstorm.cluster.storm.slot import Slot
        from txstorm.cluster.storm.supervised import slot_deployment
        slot, log_file.MAX_LOG_BYTES = {slot!r}, 6
        slot.capture_output()
        for number in range(10, 41):
            print(number, flush=True)
            slot_deployment.rotate_log_if_full(slot)
    """
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path)
    logs = [path.read_text().split() for path in sorted(slot.path("artifacts").iterdir())]
    assert logs[:3] == [["40"], ["38", "39"], ["36", "37"]]
    assert len(logs) == 1 + KEPT_LOGS
