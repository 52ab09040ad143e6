"""`breakpoint()` in a component, on a real terminal and with commands piped in."""

import fcntl
import os
import pty
import re
import select
import signal
import subprocess
import termios

import pytest

from support.processes import PATIENCE, free_ports, until

JOB = """
    class Numbers(Spout):
        outputs = ["n"]
        n = 0

        def next_tuple(self):
            self.n += 1
            self.emit([self.n], tup_id=self.n)
            if self.n == 3:
                self.finish()

    class Show(Bolt):
        {kind} process(self, tup):
            n = tup.values.n
            if n >= {first}:
                breakpoint()
            print("passed", n)

        def cleanup(self):
            print("cleaned up")

    class Job(Topology):
        numbers = Numbers.spec()
        show = Show.spec(inputs=numbers)
"""
KINDS = ["def", "async def"]
WATCHFUL = "-o", "txstorm.hang.secs=0.8", "-o", "topology.disruptor.wait.timeout.millis=50"
# A timeout short enough to wait out could also run out before the prompt, on a busy machine.
SKIP_AN_HOUR = "time.monotonic = lambda real=time.monotonic: real() + 3600; time.sleep(0.45)"
ERASED_PROGRESS = r"\x1b\[\?7l.*?\x1b\[K"


def take_the_terminal():
    fcntl.ioctl(0, termios.TIOCSCTTY)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Tests run in the background inherit it ignored.


class Terminal:
    """Runs a command with a pseudo-terminal as its controlling one."""

    def __init__(self, shell, *command):
        self._master, slave = pty.openpty()
        self.process = shell.start(
            *command,
            **dict.fromkeys(["stdin", "stdout", "stderr"], slave),
            preexec_fn=take_the_terminal,
        )
        self._slave = slave
        self.text = ""

    def read(self):
        while select.select([self._master], [], [], 0)[0]:
            self.text += os.read(self._master, 65536).decode()
        return self.text

    def at_prompt(self, number, keys):
        until(lambda: self.read().count("(Pdb) ") >= number, self.read)
        os.write(self._master, keys.encode())

    def wait(self):
        until(lambda: self.read() and self.process.popen.poll() is not None, self.read)
        self.read()
        os.close(self._master)
        os.close(self._slave)
        return self.process.wait().status


def command_for(shell, how, job):
    if how == "run":
        return "txstorm", "run", job
    shell.assign(job, ports := free_ports(1))
    worker = "twistd", "-n", "--pidfile=", "storm-worker", "--assignment=assignment.yaml"
    return *worker, f"--topology={job}", f"--port={ports[0]}"


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.large
def test_nothing_times_out_or_disturbs_the_prompt_while_it_waits(shell, kind):
    job = shell.topology(JOB.format(kind=kind, first=3))
    terminal = Terminal(shell, "txstorm", "run", job, *WATCHFUL)
    terminal.at_prompt(1, f"{SKIP_AN_HOUR}; {SKIP_AN_HOUR}\n")  # A timeout takes two looks.
    terminal.at_prompt(2, "p time.sleep(0.4) or n * 111\n")
    terminal.at_prompt(3, "c\n")
    assert terminal.wait() == 0, terminal.text
    before, skipping, waiting, after = terminal.text.split("(Pdb) ")
    assert re.search(r"job.py\(\d+\)process\(\)\r\n-> .*\r\n$", re.sub(ERASED_PROGRESS, "", before))
    assert waiting == "p time.sleep(0.4) or n * 111\r\n\r333\r\n"
    assert "passed 2" in before
    assert "passed 3" in after
    assert "hung" not in skipping + after


@pytest.mark.parametrize(
    ("how", "kind", "status"), [("run", "async def", 1), ("twistd", "def", -signal.SIGINT)]
)
@pytest.mark.large
def test_ctrl_c_at_the_prompt_ends_the_run_without_passing_the_breakpoint(shell, how, kind, status):
    job = shell.topology(JOB.format(kind=kind, first=1))
    terminal = Terminal(shell, *command_for(shell, how, job))
    terminal.at_prompt(1, "\x03")
    assert terminal.wait() == status
    assert "failed: the debugger was quit" in terminal.text
    assert "cleaned up" in terminal.text
    assert "passed 1" not in terminal.text
    assert "Traceback" not in terminal.text


def piped(shell, commands, *command):
    run = shell.start(*command, stdin=subprocess.PIPE)
    run.popen.communicate(commands.encode(), timeout=PATIENCE)
    return run.wait()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.large
def test_piped_commands_step_through_only_the_users_code_and_quit(shell, kind):
    job = shell.topology(JOB.format(kind=kind, first=1))
    run = piped(shell, "n\nn\nn\nn\nn\np n * 111\nq\n", "txstorm", "run", job)
    assert (run.status, run.out) == (1, "passed 1\ncleaned up\n")
    stops = [line for line in run.err.splitlines() if line.startswith("> ")]
    assert len(stops) == 6
    assert all("job.py" in stop for stop in stops), run.err
    assert "(Pdb) p n * 111\n222\n" in run.err
    assert "failed: the debugger was quit" in run.err


def test_a_breakpoint_with_no_input_fails_the_run(shell):
    run = shell.run("txstorm", "run", shell.topology(JOB.format(kind="def", first=1)))
    assert (run.status, run.out) == (1, "cleaned up\n")
    assert "failed: standard input ended at a breakpoint" in run.err


@pytest.mark.large
def test_with_several_workers_it_is_passed_over_with_one_warning(shell):
    run = shell.run("txstorm", "run", shell.topology(JOB.format(kind="def", first=1)), "-w", "2")
    assert (run.status, run.out.count("passed")) == (0, 3)
    assert run.err.count("other workers would time its tuples out") == 1
