"""`txstorm.run`, from a script, from a test and from a real Jupyter kernel."""

import os
import re
import signal
import sys
import threading

import pytest

import txstorm
from support.pages import blocks
from support.processes import PATIENCE, PRELUDE, children_of, is_running, until
from txstorm.errors import ConfigError, TopologyError

PAGE = "docs/guide/scripts.md"
large = pytest.mark.large


def test_the_guides_script(shell):
    script = shell.run(sys.executable, shell.write("lengths.py", blocks(PAGE, "python")[0]))
    assert (script.status, script.out) == (0, blocks(PAGE, "text")[0])
    assert script.err.count("txstorm: finished") == 2


@large
def test_a_module_that_runs_as_it_is_imported_is_refused(shell):
    shell.write("lengths.py", blocks(PAGE, "python")[0])
    script = shell.run(sys.executable, "-c", "import lengths")
    assert (script.status, script.out) == (1, "")
    assert re.search(r"lengths.py, line \d+: txstorm.run is called by a module", script.err)


@large
def test_checking_a_script_with_no_guard_runs_nothing(shell):
    shell.write("lengths.py", blocks(PAGE, "python")[0].partition("print(txstorm.run")[0])
    shell.write("go.py", "import txstorm\nfrom lengths import Lengths\ntxstorm.run(Lengths)")
    check = shell.run("txstorm", "check", "go.py")
    assert (check.status, check.out) == (1, "")
    assert check.err.startswith("txstorm: go.py, line 3: txstorm.run is called by a module")


ENDLESS = """
import asyncio, txstorm

class Numbers(Spout):
    outputs = ["n"]
    n = 0
    def next_tuple(self):
        self.n += 1
        self.emit([self.n])
    def cleanup(self):
        open("sent", "w").write(str(self.n))

class Slow(Bolt):
    n = 0
    def process(self, tup):
        self.n += 1
        if self.n == 10:
            print("flowing")
        time.sleep(0.001)
    def cleanup(self):
        open("got", "w").write(str(self.n))
        print("cleaning")
        time.sleep(LINGER)

class Job(Topology):
    config = {"txstorm.drain.timeout.secs": 600}
    numbers = Numbers.spec()
    slow = Slow.spec(inputs=numbers)

async def in_a_loop():
    return txstorm.run(Job, 2)

LINGER = 0
"""


def assert_drained(shell):
    assert (shell.folder / "got").read_text() == (shell.folder / "sent").read_text()


@large
@pytest.mark.parametrize(
    ("call", "send"), [("txstorm.run(Job, 2)", os.killpg), ("asyncio.run(in_a_loop())", os.kill)]
)
def test_ctrl_c_drains(shell, call, send):
    ending = f"print({call}.status, signal.getsignal(2) is signal.default_int_handler)"
    script = shell.start(sys.executable, shell.topology(ENDLESS + ending))
    script.expect("flowing")
    send(script.popen.pid, signal.SIGINT)
    assert (script.wait().status, script.out) == (0, "flowing\ncleaning\n130 True\n")
    assert_drained(shell)


@large
def test_a_second_ctrl_c_kills(shell):
    ending = "LINGER = 999; print(txstorm.run(Job).text)"
    script = shell.start(sys.executable, shell.topology(ENDLESS + ending))
    for sign in "flowing", "cleaning":
        script.expect(sign)
        script.popen.send_signal(signal.SIGINT)
    assert "was killed" in script.wait().out


@large
def test_a_caller_that_is_killed_leaves_nothing_behind(shell):
    script = shell.start(sys.executable, shell.topology(ENDLESS + "txstorm.run(Job, 2)"))
    script.expect("flowing")
    (launcher,) = children_of(script.popen.pid)
    processes = [launcher, *children_of(launcher)]
    script.popen.kill()
    until(lambda: not any(map(is_running, processes)))
    assert_drained(shell)
    assert not list(shell.folder.glob("txstorm-*/topology.pickle"))


def make_job(step):
    class One(txstorm.Spout):
        def next_tuple(self):
            step()
            self.finish()

    return type("Job", (txstorm.Topology,), {"one": One.spec()})


@large
def test_a_failure_is_an_outcome_and_any_thread_may_run(capsys, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    job, outcomes = make_job(lambda: print("é€", 1 / 2) or 1 / 0), []
    thread = threading.Thread(target=lambda: outcomes.append(txstorm.run(job)))
    thread.start()
    thread.join()
    (status, text), printed = outcomes[0], capsys.readouterr()
    assert (status, "ZeroDivisionError" in text, printed.out) == (1, True, "é€ 0.5\n")


@large
def test_a_wrong_setting_raises():
    with pytest.raises(ConfigError, match="workers is 0"):
        txstorm.run(make_job(print), workers=0)


LOCK = threading.Lock()


@pytest.mark.parametrize(
    ("job", "conf", "complaint"),
    [
        (make_job(lambda: LOCK.locked()), {}, "the global 'LOCK', which <lambda> uses, cannot be"),
        (make_job(print), {"lock": LOCK}, "the setting 'lock' cannot be copied"),
        (make_job(LOCK.locked), {}, "the variable 'step', which .*next_tuple uses, cannot be"),
        (type("Job", (make_job(print),), {"lock": LOCK}), {}, "the attribute Job.lock cannot be"),
        ("job.py", {}, "pass a subclass of txstorm.Topology"),
    ],
)
def test_what_cannot_be_sent_is_named(job, conf, complaint):
    with pytest.raises(TopologyError, match=complaint):
        txstorm.run(job, conf=conf)


def test_a_file_that_is_open_for_reading_is_refused(tmp_path):
    (tmp_path / "rows.csv").write_bytes("größe\r\n12\r\n".encode())
    with open(tmp_path / "rows.csv", encoding="utf-8") as rows:
        rows.readline()  # A copy would go on from the wrong place.
        with pytest.raises(TopologyError, match=r"the variable 'rows', .* an open file"):
            txstorm.run(make_job(lambda: print(rows.readline())))


CLASSES = """
from __future__ import annotations
import dataclasses, datetime as dt, enum, functools, logging
from typing import NamedTuple, NewType, Optional
import attrs, msgspec, prometheus_client, pydantic

UserId = NewType("UserId", int)

class Planet(enum.Enum):
    EARTH = 6, 1
    def __init__(self, mass, moons):
        self.moons = moons

@dataclasses.dataclass(frozen=True, slots=True)
class Money:
    cents: int = 0

@attrs.frozen
class Place:
    planet: Planet

class Base(msgspec.Struct, frozen=True, rename="camel", tag=True):
    user_id: UserId
    def __post_init__(self):
        assert self.user_id > 0

class Order(Base, kw_only=True):
    price: Optional[Money]
    notes: list[str] = msgspec.field(default_factory=lambda: ["new"])
    def doubled(self):
        return Order(self.user_id, price=Money(self.price.cents * 2))

class Model(pydantic.BaseModel):
    day: dt.date
    size: int = 1

class Odd:
    def __init__(self, n):
        self.n = n

class Row(NamedTuple):
    order: Order
    place: Place
    more: object
"""
COMPONENTS = """
ROWS = prometheus_client.Counter("rows", "Rows", ["kind"])
logging.getLogger("topology").setLevel("DEBUG")

@functools.cache
def fib(n):
    return n if n < 2 else fib(n - 1) + fib(n - 2)

def make_row():
    order = Order(UserId(7), price=Money(250))
    return Row(order, Place(Planet.EARTH), [Model(day="2026-03-01"), Odd(3)])

class Rows(Spout):
    outputs = Row
    def next_tuple(self):
        self.emit(make_row())
        self.finish()

class Show(Bolt):
    @functools.cached_property
    def wanted(self):
        return make_row()
    def process(self, tup: Tuple[Row]):
        order, place, (model, odd) = tup.values
        assert (order, place, model) == (*self.wanted[:2], self.wanted.more[0])
        assert msgspec.json.decode(text := msgspec.json.encode(order.doubled()), type=Order)
        ROWS.labels("a").inc()
        self.logger.debug("a debug line")
        counted = prometheus_client.REGISTRY.get_sample_value("rows_total", {"kind": "a"})
        print(text.decode(), place.planet.moons, model.day, odd.n, fib(10), counted)

class Keyed(Bolt):
    def process(self, tup):
        pass

class Job(Topology):
    value_types = [Model, ValueType(Odd, lambda odd: odd.n, Odd)]
    rows = Rows.spec()
    show = Show.spec(inputs={rows: Grouping.custom(lambda values, tasks: tasks[0])})
    keyed = Keyed.spec(inputs={rows: Grouping.fields("order", "place")}, par=2)
"""
SHOWN = '{"type":"Order","userId":7,"price":{"cents":500},"notes":["new"]} 1 2026-03-01 3 55 1.0\n'
HARNESS = """
import asyncio
from txstorm.testing import BoltHarness

class Wait(Bolt):
    async def process(self, tup):
        await asyncio.sleep(60)

await asyncio.sleep(0)
with BoltHarness(Wait, ["n"]) as harness:
    harness.feed([1])
    harness.advance(60)
    print(len(harness.acked()))
"""
BROKEN = """
class Show(Bolt):
    def process(self, tup):
        return tup.values.place.moon

class Later(Job):
    show = Show.spec(inputs=Job.rows)

print(txstorm.run(Later).status)
"""


class Notebook:
    def __init__(self, client):
        self._client = client

    def run(self, cell, on_output=lambda text: None):
        """Return what the cell prints, on each stream."""
        printed = {"stdout": "", "stderr": ""}

        def note(message):
            if message["msg_type"] == "stream":
                printed[message["content"]["name"]] += message["content"]["text"]
                on_output(message["content"]["text"])

        reply = self._client.execute_interactive(cell, output_hook=note, timeout=PATIENCE)
        assert reply["content"]["status"] == "ok", (reply["content"], printed)
        return printed["stdout"], printed["stderr"]


@pytest.fixture
def kernel(shell, monkeypatch):
    from jupyter_client.manager import KernelManager

    for name in "TMPDIR", "IPYTHONDIR", "JUPYTER_DATA_DIR":
        monkeypatch.setenv(name, str(shell.folder))
    manager = KernelManager(ip="127.0.0.1")
    manager.start_kernel(cwd=shell.folder)
    client = manager.client()
    client.start_channels()
    try:
        client.wait_for_ready(PATIENCE)
        yield manager, Notebook(client)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


@large
def test_in_a_jupyter_kernel(shell, kernel):
    manager, notebook = kernel
    for cell in PRELUDE, "import txstorm", CLASSES, COMPONENTS:
        notebook.run(cell)
    out, err = notebook.run("print(txstorm.run(Job, workers=3).status)")
    assert out == f"{SHOWN}0\n", err
    assert err.count("a debug line") == 1

    out, err = notebook.run(BROKEN)
    assert (out, "    return tup.values.place.moon\n" in err) == ("1\n", True), err

    def interrupt(text):
        if "flowing" in text:
            manager.interrupt_kernel()

    out, _ = notebook.run(ENDLESS + "print(txstorm.run(Job, 2).status)", interrupt)
    assert out == "flowing\ncleaning\n130\n"
    assert_drained(shell)

    assert notebook.run(HARNESS)[0] == "1\n"
