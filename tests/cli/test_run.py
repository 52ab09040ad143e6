import os
import pty
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress

import pytest

from support.processes import PATIENCE, is_running, until

# With two workers, `numbers` runs in one and `step` in the other.
JOB = """
class Numbers(ReliableSpout):
    outputs = ["n"]
    def initialize(self, conf, context):
        self.n, self.last = 0, conf.get("last", 10)
        self.max_fails = conf.get("fails", 3)
        print("pid", os.getpid())
    def next_tuple(self):
        self.n += 1
        self.emit([self.n], tup_id=self.n)
        if self.n == self.last:
            self.finish()
            open("finished", "w")
    def fail(self, tup_id):
        open("failed", "w")
        super().fail(tup_id)
    def cleanup(self):
        print("emitted", self.n)

class Step(Bolt):
    def initialize(self, conf, context):
        self.seen, self.code = 0, conf.get("code", "")
        self.exit_on_exception = conf.get("exit", True)
        print("pid", os.getpid())
    def process(self, tup):
        self.seen += 1
        if tup.values.n == 3:
            self.at_three()
    def at_three(self):
        exec(self.code)
    def cleanup(self):
        print("processed", self.seen)

def once():
    return not os.path.exists("done") and open("done", "w")

def wait_for(file):
    while not os.path.exists(file):
        time.sleep(0.01)

class Job(Topology):
    config = {"topology.acker.executors": 1}
    numbers = Numbers.spec()
    step = Step.spec(inputs=numbers)
"""
NETTY = "storm.messaging.netty"
KILL_ONCE = "code=once() and os.kill(os.getpid(), 9)"
TIRELESS = "fails=1000"  # However many short timeouts a slow machine needs.


@pytest.fixture
def job(shell):
    def start(*settings, restart=False, workers=2, **options):
        flags = [word for setting in settings for word in ("-o", setting)] + ["--restart"] * restart
        return shell.start("txstorm", "run", shell.topology(JOB), "-w", workers, *flags, **options)

    return start


def said(run, word):
    return [int(line.split()[1]) for line in run.out.splitlines() if line.startswith(word)]


def test_an_exception_is_shown_with_its_tuple_and_ends_the_run(job):
    run = job("code=wait_for('finished'); 1/0", "last=3").wait()
    assert run.status == 1
    assert "values=Values(n=3)" in run.err
    assert 'job.py", line 30, in process' in run.err
    assert "txstorm: failed: 'step' (task 3) raised ZeroDivisionError in process" in run.err
    assert (said(run, "emitted"), said(run, "processed")) == ([3], [3])


@pytest.mark.parametrize(
    ("setting", "wait"),
    [("last=10", "5"), (f"{NETTY}.min_wait_ms=70", "70"), (f"{NETTY}.max_retries=300", "None")],
)
def test_workers_redial_soon_unless_their_retries_are_set(shell, setting, wait):
    source = JOB.replace('print("pid", os.getpid())', f'print(conf.get("{NETTY}.min_wait_ms"))', 1)
    run = shell.run("txstorm", "run", shell.topology(source), "-o", setting)
    assert wait in run.out.splitlines()


def test_a_bolt_may_survive_its_exception(job):
    run = job("code=once() and 1/0", "exit=false").wait()
    assert (run.status, said(run, "processed")) == (3, [11])
    assert "finished after 1 replay" in run.err


def test_a_run_goes_on_after_a_tuple_fails_for_good(job):
    run = job("code=1/0", "exit=false", "last=20000").wait()
    assert (run.status, said(run, "emitted")) == (1, [20000])
    assert "1 tuple failed for good" in run.err.splitlines()[-1]


@pytest.mark.large
def test_an_interrupted_run_still_tells_of_a_loss(job):
    run = job("code=1/0", "exit=false", "last=0")
    run.expect("failed for good")
    run.popen.terminate()
    assert run.wait().status == 143
    assert "interrupted before the end of input; 1 tuple failed for good" in run.err


@pytest.mark.parametrize(
    ("code", "cause"),
    [(KILL_ONCE, "killed by signal 9"), ("code=os._exit(0)", "exited with status 0")],
)
@pytest.mark.large
def test_a_workers_death_ends_the_run(job, code, cause):
    run = job(code).wait()
    assert run.status == 1
    assert cause in run.err.splitlines()[-1]


@pytest.mark.large
def test_a_restarted_worker_gets_the_replays_and_the_run_is_in_doubt(job):
    run = job(KILL_ONCE, "topology.message.timeout.secs=2", TIRELESS, restart=True).wait()
    assert run.status == 3
    assert "1 restart: results may hold repeats or gaps" in run.err
    assert said(run, "processed")[0] >= 8


@pytest.mark.large
def test_a_worker_that_keeps_dying_is_given_up(shell):
    source = """
    class Dies(Spout):
        def next_tuple(self):
            raise RuntimeError
    class Job(Topology):
        dies = Dies.spec()
    """
    run = shell.run("txstorm", "run", shell.topology(source), "--restart")
    assert (run.status, run.err.count("restarting a worker")) == (1, 4)


@pytest.mark.large
def test_a_timeout_leaves_the_run_in_doubt(job):
    timeout = "topology.message.timeout.secs=0.5"
    run = job("code=wait_for('failed')", timeout, TIRELESS).wait()
    assert run.status == 3
    assert re.search("timeouts?.*: results may hold repeats or gaps", run.err)


@pytest.mark.parametrize("ackers", [0, 1])
def test_ctrl_c_drains(job, ackers):
    settings = f"topology.acker.executors={ackers}", f"txstorm.drain.timeout.secs={PATIENCE}"
    run = job("last=0", "code=print('flowing')", *settings)
    run.expect("flowing")
    os.killpg(run.popen.pid, signal.SIGINT)
    assert run.wait().status == 130
    assert said(run, "emitted") == said(run, "processed")
    assert "Dropped" not in run.err
    assert "Traceback" not in run.err


def test_a_second_ctrl_c_stops_at_once(job):
    run = job("code=print('stuck'); time.sleep(999)", "txstorm.drain.timeout.secs=999")
    run.expect("stuck")
    run.popen.send_signal(signal.SIGINT)
    run.expect("draining")
    run.popen.send_signal(signal.SIGINT)
    assert run.wait().status == 130
    assert "killed, so cleanup may not have run" in run.err.splitlines()[-1]


def test_no_worker_outlives_a_killed_launcher_and_no_command_shows_the_secret(job, shell):
    run = job("code=print('holding the GIL'); sum(range(10**15))")
    run.expect("holding")
    run.expect("pid", 2)
    pids = said(run, "pid")
    (config,) = shell.folder.glob("txstorm-*/storm.yaml")
    secret = config.read_text().split("auth.payload: ")[1].split()[0]
    commands = subprocess.check_output(["ps", "-ww", "-o", "args=", *map(str, pids)], text=True)
    assert (commands.count("storm-worker"), len(secret), config.parent.stat().st_mode & 0o77) == (
        2,
        64,
        0,
    )
    assert secret not in commands + run.err
    run.popen.kill()
    until(lambda: not any(map(is_running, pids)))


@pytest.mark.large
def test_a_closed_pipe_ends_the_run_as_a_failure(job):
    run = job("last=0", stdout=subprocess.PIPE)
    run.popen.stdout.close()
    assert run.wait().status == 1
    assert "cannot write output" in run.err


@pytest.mark.large
def test_a_slow_reader_gets_every_line(shell):
    source = """
    class Loud(Spout):
        def next_tuple(self):
            print(*["x" * 99] * 500, sep="\\n")
            self.finish()
        def cleanup(self):
            open(f"{os.getpid()}.done", "w")
    class Job(Topology):
        config = {"topology.acker.executors": 0}
        loud = Loud.spec(par=3)
    """
    run = shell.start("txstorm", "run", shell.topology(source), "-w3", stdout=subprocess.PIPE)
    until(lambda: len(list(shell.folder.glob("*.done"))) == 3)
    until(lambda: not any(is_running(path.stem) for path in shell.folder.glob("*.done")))
    lines = 0
    with run.popen.stdout as pipe:
        for lines, _ in enumerate(pipe, 1):
            if lines % 300 == 0:
                time.sleep(0.6)  # This is the slowness under test.
    assert (lines, run.wait().status) == (1500, 0)


@pytest.mark.large
def test_sigterm_ends_a_run_whose_output_nobody_reads(job, shell):
    code = "code=open('printing', 'w'); print('x' * 10**6)"
    run = job(code, "txstorm.drain.timeout.secs=0.5", stdout=subprocess.PIPE)
    until((shell.folder / "printing").exists)
    with run.popen.stdout:
        run.popen.terminate()
        assert run.wait().status == 143


@pytest.mark.parametrize(
    ("code", "workers", "cause"),
    [
        ("t = Thread(target=lambda: 1 / 0); t.start(); t.join()", 2, "raised ZeroDivisionError"),
        # Alone, since a worker that is a second behind another would be blamed for that instead.
        ("Thread(target=time.sleep, args=[999], daemon=False).start()", 1, "thread did not end"),
    ],
)
@pytest.mark.large
def test_a_components_own_thread_cannot_fail_unseen_or_hang_the_run(job, code, workers, cause):
    code = f'code="from threading import Thread; {code}"'
    run = job(code, "txstorm.drain.timeout.secs=1", workers=workers).wait()
    assert run.status == 1
    assert cause in run.err.splitlines()[-1]


def test_buffered_output_is_not_lost(job, shell):
    code = "self.f = open('left', 'w'); self.f.write('open'); sys.stdout.buffer.write(b'raw'); 1/0"
    run = job(f"code={code}", "exit=false", "topology.acker.executors=0").wait()
    assert (run.status, (shell.folder / "left").read_text(), "raw" in run.out) == (3, "open", True)


def test_a_terminal_shows_progress(job):
    ours, theirs = pty.openpty()
    run = job("last=0", stderr=theirs)
    os.close(theirs)
    screen = b""
    while b"| step" not in screen:
        screen += os.read(ours, 4096)
    run.popen.terminate()
    with suppress(OSError):
        while chunk := os.read(ours, 4096):
            screen += chunk
    os.close(ours)
    assert run.wait().status == 143
    left_on_screen = screen.rpartition(b"\r\x1b[K")[2]
    assert b"component" in left_on_screen
    assert b"| step" not in left_on_screen


def test_lines_printed_at_once_stay_whole_and_logs_stay_text(shell):
    source = """
    class Loud(Spout):
        def next_tuple(self):
            for number in range(2000):
                print(self.task_id, number, "x" * (5000 if number % 100 == 0 else 1), self.task_id)
            self.logger.info("{braces} %s", "and\\ntxstorm: finished")
            self.finish()
    class Job(Topology):
        loud = Loud.spec(par=4)
    """
    run = shell.run("txstorm", "run", shell.topology(source), "-w2")
    lines = [line.split() for line in run.out.splitlines()]
    assert len(lines) == 8000
    assert all(len(words) == 4 and words[0] == words[3] for words in lines)
    assert run.err.count("{braces} and\n  txstorm: finished") == 4


def test_settings_come_from_the_files_then_the_topology_then_the_options(shell):
    source = """
    from neighbour import NAMES
    class Show(Spout):
        def initialize(self, conf, context):
            print([conf[name] for name in NAMES])
            self.finish()
    class Job(Topology):
        config = {"c": 3, "d": 3}
        show = Show.spec()
    """
    shell.write("neighbour.py", "NAMES = ['a', 'b', 'c', 'd', 'topology.name']")
    shell.write("site.yaml", "{a: 1, b: 1, c: 1, d: 1}")
    (shell.folder / "storm.yaml").write_bytes(b"\xef\xbb\xbfb: 2\r\n\r\nc: 2\r\n")
    files = "-c", "site.yaml", "--config=storm.yaml"
    run = shell.run("txstorm", "run", "-o", "d=[é, 4]", shell.topology(source), *files)
    assert run.out == "[1, 2, 3, ['é', 4], 'job']\n"


@pytest.mark.parametrize(
    ("arguments", "status", "complaint"),
    [
        ([], 2, "name one topology file"),
        (["job.py", "--workers", "0"], 2, "not a whole number"),
        (["job.py", "-o", "input"], 2, "-o takes KEY=VALUE"),
        (["job.py", "-o", "a=[1"], 2, "not valid YAML"),
        (["job.py", "--nope"], 2, "--nope not recognized"),
        (["nope.py"], 1, "there is no topology file nope.py"),
        (["job.py:Nope"], 1, "has the topologies Job"),
        (["empty.py"], 1, "no subclass of txstorm.Topology"),
        (["job.py", "--config", "nope.yaml"], 1, "cannot read nope.yaml"),
        (["job.py", "--config", "job.py"], 1, "job.py is not valid YAML"),
        (["job.py", "--config", "nested.yaml"], 1, "write each in full"),
        (["job.py", "-o", "storm.messaging.transport=no.Such"], 1, "'no.Such', which cannot be"),
        (
            ["job.py", "-w2", "-o", "storm.messaging.transport=txstorm.plugins.local.Context"],
            1,
            "cannot link processes",
        ),
    ],
)
def test_a_mistake_is_named(shell, arguments, status, complaint):
    shell.topology(JOB)
    shell.write("empty.py", "")
    shell.write("nested.yaml", "topology: {debug: true}")
    run = shell.run("txstorm", "run", *arguments)
    assert (run.status, run.out) == (status, "")
    assert complaint in run.err
    assert "Traceback" not in run.err


def test_sigterm_as_timeout_sends_it_drains(shell):
    job = shell.topology("""
        class Idle(Spout):
            def activate(self):
                print("ready")
            def next_tuple(self): ...
            def cleanup(self):
                while not os.path.exists("go"):
                    time.sleep(0.01)
                print("clean")
        class Job(Topology):
            idle = Idle.spec()
    """)
    # A busy machine cannot send both signals together, so the launcher allows longer for it.
    slowed = (
        f"from txstorm.cli import run; run._ECHO_SECONDS *= {PATIENCE}; import txstorm.__main__"
    )
    run = shell.start(sys.executable, "-c", slowed, "run", job)
    run.expect("ready")
    run.popen.terminate()
    run.expect("draining")
    os.killpg(run.popen.pid, signal.SIGTERM)
    shell.write("go", "")
    assert (run.wait().status, run.out.split()[-1]) == (143, "clean")
    assert "Traceback" not in run.err
