"""What a process for each task used to hide."""

import decimal
import json
import logging
import signal
import sys
from functools import partial

import pytest
from twisted.logger import formatEvent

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


def test_so_does_a_component_from_an_installed_package(load, rig, printed, tmp_path):
    sys.path.append(str(tmp_path / "site-packages"))
    installed = """
        from streamparse import Bolt
        seen = []
        class Step(Bolt):
            def process(self, tup):
                seen.append(tup)
                print(len(seen))
    """
    job = load("\n        from lib import Step" + THREE_TASKS, **{"site-packages/lib": installed})
    rig.start(job).advance(1)
    assert printed() == ["1", "1", "1", "ack 0"]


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


def test_one_task_may_use_a_module_that_cannot_be_imported_twice(load, rig, printed):
    source = """
        import decimal
        assert not hasattr(json, "registered")
        json.registered = True
        decimal.getcontext().prec = 2
        class Divide(Rows):
            def activate(self):
                print(decimal.Decimal(1) / 3)
        class Job(Topology):
            s = Divide.spec(config={"rows": []})
    """
    try:
        with decimal.localcontext():
            job = load(source)
        rig.start(job).advance(1)
    finally:
        del json.registered
    assert printed() == ["0.33"]


@pytest.mark.parametrize("how", ["from lib import late", "late = import_module('lib.late')"])
def test_a_module_that_only_tasks_import_runs_once_for_each(load, rig, printed, how):
    step = f"""
        from importlib import import_module
        class Step(Bolt):
            def process(self, tup):
                {how}
                late.seen.append(late.Row())
                print(late.seen)
    """
    late = """
        from __future__ import annotations
        from dataclasses import dataclass
        from typing import ClassVar
        print("imported")
        seen = []
        @dataclass
        class Row:
            table: ClassVar[str]
    """
    rig.start(load(step + THREE_TASKS, **{"lib/__init__": "", "lib/late": late})).advance(1)
    assert printed() == [*["imported", "[Row()]"] * 3, "ack 0"]


def test_tasks_on_one_thread_have_their_own_context_and_loop(load, rig, printed):
    step = """
        import asyncio, decimal
        class Step(Bolt):
            def initialize(self, conf, context):
                decimal.getcontext().prec = self.task_id
                self.loop = asyncio.new_event_loop()
                asyncio.set_event_loop(self.loop)
            def process(self, tup):
                print(decimal.Decimal(1) / 3, asyncio.get_event_loop() is self.loop)
                self.loop.close()
    """
    rig.start(load(step + THREE_TASKS)).advance(1)
    assert printed() == ["0.33 True", "0.333 True", "0.3333 True", "ack 0"]


@pytest.mark.large
def test_a_task_changes_only_its_own_folder(shell, tmp_path):
    probe = "import ctypes; exit(ctypes.CDLL(None).unshare(0x200))"
    if shell.run(sys.executable, "-c", probe).status:
        pytest.skip("the system gives a thread no folder of its own")
    text = """
        import os
        from streamparse import Bolt, Spout, Topology
        class Wander(Spout):
            outputs = ["n"]
            def activate(self):
                os.chdir(os.sep)
                self.emit([1])
            def next_tuple(self):
                pass
        class Stay(Bolt):
            def process(self, tup):
                print("in", os.getcwd())
        class Job(Topology):
            s = Wander.spec()
            b = Stay.spec(inputs=s)
    """
    shell.write("job.py", text)
    run = shell.start("txstorm", "run", "job.py")
    run.expect("in /")
    assert run.out == f"in {tmp_path}\n"


@pytest.mark.parametrize(
    ("signals", "called"), [(["SIGINT", "SIGTERM"], "SIGTERM"), (["SIGINT"], "SIGINT")]
)
def test_a_stop_calls_a_signal_handler_and_then_exit_handlers(load, rig, printed, signals, called):
    step = f"""
        import atexit
        def stop(number, frame):
            print(number.name)
            raise SystemExit
        class Step(Bolt):
            def initialize(self, conf, context):
                for name in {signals}:
                    signal.signal(signal.Signals[name], stop)
                atexit.register(print, "registered", "first", sep="-")
                atexit.unregister(atexit.register(stop))
                atexit.register(print, "last")
        class Job(Topology):
            s = Rows.spec(config={{"rows": []}})
            b = Step.spec(inputs=s)
    """
    rig.start(load(step)).workers[0].stop()
    rig.finish()
    assert printed() == [called, "last", "registered-first"]


def test_only_a_task_has_a_handler_that_its_module_sets(load, rig, printed, request):
    request.addfinalizer(partial(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM)))
    step = """
        seen = []
        signal.signal(signal.SIGTERM, lambda *_: print("saw", len(seen)))
        class Step(Bolt):
            def process(self, tup):
                seen.append(tup)
        class Job(Topology):
            s = Rows.spec()
            b = Step.spec(inputs=s)
    """
    rig.start(load(step)).advance(1)
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    rig.workers[0].stop()
    rig.finish()
    assert sorted(printed()) == ["ack 0", "saw 0", "saw 1"]  # The spout imports that module too.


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


def test_logs_errors_and_metrics(load, rig):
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
    assert [
        (event["log_namespace"], event["log_level"].name, formatEvent(event))
        for event in rig._events
        if event["log_namespace"].startswith("topology.")
    ] == [("topology.b.3", "info", "100%s"), ("topology.b.3", "warn", "careful")]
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
