"""What a process for each task used to hide."""

import json
import logging

import pytest

from txstorm.topology.layout import Layout
from txstorm.worker.assignment import Address, Assignment

THREE_TASKS = """
        class Job(Topology):
            s = Rows.spec()
            b = Step.spec(inputs={s: Grouping.ALL}, par=3)
"""


def test_each_task_has_its_own_globals_and_class_attributes(load, rig, printed):
    step = """
        import importlib, pickle, lib.state
        from lib import Box
        class Step(Bolt):
            seen = []
            def process(self, tup):
                from lib.inner import late
                import lib.state as again
                Step.seen.append(tup)
                lib.state.count += 1
                late.bump()
                importlib.import_module("lib.state").count += 1
                box = pickle.loads(pickle.dumps(Box()))
                print(len(self.seen), again.count, type(box) is Box, json is __import__("json"))
    """
    job = load(
        step + THREE_TASKS,
        **{
            "lib/__init__": "from .state import *",
            "lib/state": "count = 0\nclass Box: pass",
            "lib/inner/late": "from .. import state\ndef bump(): state.count += 1",
        },
    )
    rig.start(job).advance(1)
    assert printed() == [*["1 3 True True"] * 3, "ack 0"]


def test_a_module_that_cannot_be_imported_twice_gets_advice(load, rig):
    step = """
        assert not hasattr(json, "registered")
        json.registered = True
        Step = Show
    """
    try:
        rig.start(load(step + THREE_TASKS)).finish()
    finally:
        del json.registered
    assert "run at least as many --workers as there are tasks" in rig.log


@pytest.mark.parametrize("ackers", [None, 0, 1])
def test_as_many_workers_as_tasks_gives_each_a_process(load, ackers):
    job = load("\n        Step = Show" + THREE_TASKS)
    layout = Layout(job, {"topology.workers": 4, "topology.acker.executors": ackers})
    hands = Assignment.deal(layout, [Address("127.0.0.1", port) for port in range(1, 5)]).executors
    for hand in hands.values():
        assert sum(layout.component_of[tasks[0]].name != "__acker" for tasks in hand) == 1


def test_bolts_share_no_values(load, rig, printed):
    step = """
        class Step(Bolt):
            def process(self, tup):
                tup.values.n.append(0)
                print(tup.values.n)
    """
    rig.start(load(step + THREE_TASKS), conf={"rows": [[]]}).advance(1)
    assert printed() == [*["[0]"] * 3, "ack 0"]


def test_logs_errors_and_metrics(load, rig, caplog):
    step = """
        class Step(Bolt):
            def process(self, tup):
                if self.task_id == 3:
                    self.log("100%s")
                    self.log("hidden", level="debug")
                    self.logger.info("hidden")
                    self.logger.warning("careful")
                    self.report_metric("hidden", 1)
                    try:
                        {}["{key}"]
                    except KeyError as error:
                        self.raise_exception(error, tup)
    """
    rig.start(load(step + THREE_TASKS), conf={"pystorm.log.level": "warn"}).advance(1)
    assert caplog.record_tuples == [
        ("topology.b.3", logging.INFO, "100%s"),
        ("topology.b.3", logging.WARNING, "careful"),
    ]
    assert rig.log.count("'b' (task 3) reports: Python KeyError raised while processing") == 1
    assert rig.stats.components["s"].acked == 1


def test_log_files_get_one_copy_of_each_line(load, rig, tmp_path):
    step = f"""
        library = logging.getLogger({tmp_path.name!r})
        library.addHandler(logging.FileHandler({str(tmp_path / "at-import")!r}, delay=True))
        class Step(Bolt):
            def initialize(self, conf, context):
                library.addHandler(logging.FileHandler({str(tmp_path / "later")!r}, delay=True))
            def process(self, tup):
                self.logger.info("own %d", self.task_id)
                library.warning("%d", self.task_id)
    """
    conf = {"path": str(tmp_path), "file": "{component_name}{task_id}", "format": "%(message)s"}
    rig.start(load(step + THREE_TASKS), conf={f"pystorm.log.{key}": conf[key] for key in conf})
    rig.advance(1)
    rig.workers[0].stop()
    rig.finish()
    for handler in logging.getLogger(tmp_path.name).handlers:
        handler.close()
    texts = [(tmp_path / name).read_text() for name in ("at-import", "later", "b3")]
    assert texts == ["2\n3\n4\n", "2\n3\n4\n", "own 3\n3\n"]


def test_an_alarm_is_refused(load, rig):
    step = """
        class Step(Show):
            def initialize(self, conf, context):
                signal.signal(signal.SIGALRM, print)
    """
    rig.start(load(step + THREE_TASKS)).finish()
    assert "no alarm can interrupt" in rig.log
