"""What works in a Python process of one's own works in a worker."""

import gzip
import os
import signal
import sys
import zipfile

import pytest

from support.processes import free_ports

# `code` runs in the bolt, for its only tuple. With `endless`, the input never ends.
JOB = """
import asyncio, atexit, gc, multiprocessing, subprocess, threading, weakref

class One(Spout):
    outputs = ["n"]
    sent = False
    def initialize(self, conf, context):
        self.endless = conf.get("endless")
    def next_tuple(self):
        if not self.sent:
            self.sent = True
            self.emit([1])
        elif not self.endless:
            self.finish()

class Step(Bolt):
    {kind} process(self, tup):
        {code}
        print("processed")
    def cleanup(self):
        print("cleaned up")

class Job(Topology):
    one = One.spec()
    step = Step.spec(inputs=one)
"""
FILES = """
import gzip, zipfile
TEXT, PACKED = open("text", "w"), gzip.open("packed", "wt")
ARCHIVE = zipfile.ZipFile("archive", "w")
Step.held = open("held", "w")
threading.Thread(target=lambda held: time.sleep(999), args=[Step], daemon=True).start()
atexit.register(lambda: print("at exit", file=TEXT))
def write():
    for file in TEXT, PACKED, Step.held:
        print("row", file=file)
    ARCHIVE.writestr("entry", "row")
"""
large = pytest.mark.large


@pytest.fixture
def start(shell):
    def start_job(code, more="", *, how="run", kind="def", endless=False, prefix=(), options=()):
        job = shell.topology(JOB.format(code=code, kind=kind) + more)
        options = "-o", f"endless={endless}", *options
        if how == "run":
            return shell.start(*prefix, "txstorm", "run", job, *options)
        (port,) = free_ports(1)
        shell.assign(job, [port])
        return shell.worker(job, port, *options)

    return start_job


@pytest.mark.parametrize(
    ("how", "code", "number", "status"),
    [
        ("run", "pass", None, 0),
        pytest.param("run", "pass", signal.SIGHUP, 129, marks=large),
        pytest.param("run", "pass", signal.SIGINT, 130, marks=large),
        pytest.param("run", "1 / 0", None, 1, marks=large),
        pytest.param("twistd", "1 / 0", None, 1, marks=large),
        pytest.param("twistd", "self.fail(tup)", None, 3, marks=large),
        ("twistd", "pass", signal.SIGTERM, -signal.SIGTERM),
        pytest.param("twistd", "pass", signal.SIGHUP, -signal.SIGHUP, marks=large),
    ],
)
def test_files_are_closed_and_atexit_runs_at_every_end(shell, start, how, code, number, status):
    process = start(f"write(); {code}", FILES, how=how, endless=bool(number))
    if number:
        process.expect("processed")
        os.killpg(process.popen.pid, number)
    assert process.wait().status == status, process.err
    assert (shell.folder / "text").read_text() == "row\nat exit\n"
    assert (shell.folder / "held").read_text() == "row\n"
    assert gzip.decompress((shell.folder / "packed").read_bytes()) == b"row\n"
    assert zipfile.Path(shell.folder / "archive", "entry").read_text() == "row"
    assert "cleaned up" in process.out


@large
def test_a_thread_that_never_ends_costs_no_file_and_no_handler(shell, start):
    code = "write(); threading.Thread(target=time.sleep, args=[999], daemon=False).start()"
    run = start(code, FILES, options=["-o", "txstorm.drain.timeout.secs=1"]).wait()
    assert (run.status, (shell.folder / "text").read_text()) == (1, "row\nat exit\n")


@large
@pytest.mark.parametrize(
    ("endless", "seconds", "status"), [(False, 2.5, 0), (True, 999, 1)], ids=["at the end", "stop"]
)
def test_a_slow_atexit_handler_is_cut_short_only_by_a_stop(start, endless, seconds, status):
    options = "-o", "txstorm.drain.timeout.secs=1"
    code = f"atexit.register(time.sleep, {seconds})"
    worker = start(code, how="twistd", endless=endless, options=options)
    if endless:
        worker.expect("processed")
        worker.popen.terminate()
    assert worker.wait().status == status
    assert ("atexit handler did not return" in worker.err) == endless


@large
@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="it needs a disk that is full")
def test_a_file_that_cannot_be_flushed_fails_the_run(start):
    run = start("FULL.write('row')", "FULL = open('/dev/full', 'w')").wait()
    assert (run.status, "No space left" in run.err.splitlines()[-1]) == (1, True)


CHILDREN = """
def wait(started):
    started.set()
    time.sleep(999)

def signal_children():
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        executed = subprocess.Popen(["sleep", "999"])
        executed.send_signal(number)
        context = multiprocessing.get_context("fork")
        forked = context.Process(target=wait, args=[started := context.Event()])
        forked.start()
        if number == signal.SIGINT:  # The others must work however soon they come.
            started.wait()
        os.kill(forked.pid, number)
        forked.join()
        print(executed.wait(), forked.exitcode)
"""


@pytest.mark.parametrize("kind", ["def", pytest.param("async def", marks=large)])
def test_children_die_of_signals_and_the_worker_does_not_notice(start, kind):
    run = start("signal_children()", CHILDREN, kind=kind).wait()
    assert (run.status, run.out.splitlines()[:3]) == (0, ["-2 1", "-15 -15", "-1 -1"])
    assert "KeyboardInterrupt" in run.err


@large
@pytest.mark.parametrize(("ignored", "stop"), [("HUP", "TERM"), ("TERM", "INT")])
def test_what_the_starter_ignored_stays_ignored(start, ignored, stop):
    prefix = "sh", "-c", f'trap "" {ignored}; exec "$@"', "sh"
    code = f"os.killpg(0, signal.SIG{ignored}); os.system('kill -{ignored} $$; echo survived')"
    run = start(code, endless=True, prefix=prefix)
    run.expect("processed")
    run.popen.send_signal(number := signal.Signals[f"SIG{stop}"])
    assert run.wait().status == 128 + number
    assert run.out.splitlines() == ["survived", "processed", "cleaned up"]


LIBRARY = """
def leave(*_):
    print("the library left")
    sys.exit()
"""


@pytest.mark.parametrize(
    ("code", "more"),
    [
        ("asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, leave)", ""),
        pytest.param("signal.signal(signal.SIGTERM, leave)", "", marks=large),
        pytest.param("install(15, leave)", "from signal import signal as install", marks=large),
        pytest.param("pass", "signal.signal(signal.SIGTERM, leave)", marks=large),
    ],
)
def test_a_librarys_handler_runs_after_the_drain(start, code, more):
    run = start(code, LIBRARY + more, kind="async def", endless=True)
    run.expect("processed")
    run.popen.terminate()
    assert run.wait().status == 143
    assert run.out.splitlines() == ["processed", "cleaned up", "the library left"]


@large
def test_a_worker_that_had_to_be_killed_fails_the_run(start):
    options = "-o", "txstorm.drain.timeout.secs=0.5"
    run = start("print('stuck'); sum(range(10**15))", endless=True, options=options)
    run.expect("stuck")
    run.popen.terminate()
    assert (run.wait().status, "was killed" in run.err.splitlines()[-1]) == (1, True)


GARBAGE = """
class Cycle:
    def __init__(self):
        self.itself = self

IMPORTED = Cycle()

def count_garbage():
    global IMPORTED
    alive = weakref.WeakSet([IMPORTED])
    del IMPORTED
    for _ in range(20_000):
        alive.add(Cycle())
    left = len(alive)
    gc.collect()
    print(left < 2 * 2000, len(alive))  # Twice the highest threshold that any Python has.
"""


def test_cycles_are_collected_as_soon_as_in_plain_python(start):
    assert start("count_garbage()", GARBAGE).wait().out.startswith("True 0\n")


# From when the file exists, each process that loads this finds the system's clock an hour behind.
CLOCK = """
import os, time
real = time.time
time.time = lambda: real() - 3600 * os.path.exists("set-back")
"""


@pytest.mark.parametrize("kind", ["def", pytest.param("async def", marks=large)])
def test_a_run_does_not_wait_for_a_clock_that_was_set_back(shell, start, monkeypatch, kind):
    shell.write("sitecustomize.py", CLOCK)
    monkeypatch.setenv("PYTHONPATH", str(shell.folder), prepend=os.pathsep)
    code = "before = time.time(); open('set-back', 'w'); print(round(before - time.time(), -2))"
    run = start(code, kind=kind, options=["-w2"]).wait()
    assert (run.status, run.out.split()[0]) == (0, "3600.0")


@large
def test_the_launchers_deadline_does_not_wait_for_it_either(shell, start, monkeypatch):
    shell.write("sitecustomize.py", CLOCK)
    monkeypatch.setenv("PYTHONPATH", str(shell.folder), prepend=os.pathsep)
    options = "-o", "txstorm.drain.timeout.secs=0.5"
    run = start("print('stuck'); sum(range(10**15))", endless=True, options=options)
    run.expect("stuck")
    run.popen.terminate()
    run.expect("draining")
    shell.write("set-back", "")
    assert (run.wait().status, "for not stopping within" in run.err) == (1, True)


@large
@pytest.mark.skipif(sys.platform != "linux", reason="it counts Linux's descriptors")
@pytest.mark.parametrize("limit", [12, *range(18, 22), 44])
def test_too_few_descriptors_fail_the_run_at_once(start, limit):
    prefix = "sh", "-c", f'ulimit -n {limit}; exec "$@"', "sh"
    run = start("pass", prefix=prefix, options=["-w10", "-o", "topology.acker.executors=10"]).wait()
    assert run.status == 1
    assert "cannot run the workers: Too many open files" in run.err.splitlines()[-1]


@large
def test_an_emit_while_python_waits_for_threads_fails_the_run(start):
    late = "def late():\n    threading.main_thread().join()\n    Step.me.emit([])\n"
    run = start("Step.me = self; threading.Thread(target=late, daemon=False).start()", late).wait()
    assert run.status == 1
    assert "a thread emitted after its component's end" in run.err


@pytest.mark.skipif(sys.version_info >= (3, 14), reason="no thread is given a loop")
def test_a_threaded_component_has_an_event_loop_and_keeps_its_logger(start):
    code = (
        "import logging.config; logging.config.dictConfig({'version': 1, 'root': {}}); "
        "self.logger.info(asyncio.get_event_loop().run_until_complete(asyncio.sleep(0, 'awaited')))"
    )
    run = start(code).wait()
    assert (run.status, run.err.count("awaited")) == (0, 1)


def test_a_worker_with_no_async_component_does_not_import_their_invoker(start):
    run = start("import sys; print('txstorm.worker.executors.on_reactor' in sys.modules)").wait()
    assert run.out.startswith("False")


def test_an_all_python_worker_does_not_import_kryo(start):
    run = start("import sys; print('txstorm.wire.kryo' in sys.modules)", options=["-w2"]).wait()
    assert run.out.startswith("False")
