"""A component that is stuck is reported with its stack."""

import pytest

from support.processes import free_ports

pytestmark = pytest.mark.large

HANG = ("-o", "txstorm.hang.secs=0.3")
JOB = """
    import ctypes

    class Numbers(Spout):
        outputs = ["n"]

        def next_tuple(self):
            for n in range(100):
                self.emit([n])
            self.finish()

    def wait_for_the_test():
        while not os.path.exists("go"):
            time.sleep(0.01)

    def hold_the_gil():
        time.sleep(0.2)  # It is watched from the first look after the worker has started.
        ctypes.PyDLL(None).sleep(2)

    class Stuck(Bolt):
        def {method}(self, *arguments):
            if not hasattr(self, "called"):
                self.called = True
                {call}()

    if not "process" in vars(Stuck):
        Stuck.process = lambda self, tup: None

    class Job(Topology):
        config = {{"topology.executor.receive.buffer.size": 4}}
        numbers = Numbers.spec()
        stuck = Stuck.spec(inputs=numbers)
"""


def test_a_hung_bolt_is_named_once_and_the_spout_that_it_holds_up_is_not(shell):
    job = shell.topology(JOB.format(method="process", call="wait_for_the_test"))
    run = shell.start("txstorm", "run", job, *HANG)
    run.expect("'stuck' (task 3) may be hung")
    shell.write("go", "")
    assert run.wait().status == 0
    assert run.err.count("may be hung") == 1
    report = run.err.partition("'stuck' (task 3) may be hung")[2].splitlines()
    assert report[1].endswith("in process")
    assert report[3].endswith("in wait_for_the_test")


def test_the_task_at_fault_is_named_and_not_the_first_of_its_executor(shell):
    job = JOB.format(method="process", call="self.task_id == 5 and wait_for_the_test")
    job = job.replace("inputs=numbers", 'inputs=numbers, config={"topology.tasks": 4}')
    run = shell.start("txstorm", "run", shell.topology(job), *HANG)
    run.expect("'stuck' (task 5) may be hung")
    shell.write("go", "")
    assert (run.wait().status, run.err.count("may be hung")) == (0, 1)


def test_a_slow_initialize_is_no_hang(shell):
    job = shell.topology(JOB.format(method="initialize", call="wait_for_the_test"))
    shell.assign(job, [port := free_ports(1)[0]])
    worker = shell.worker(job, port, *HANG)
    worker.expect("'stuck' (task 3) is still initializing")
    shell.write("go", "")
    assert worker.wait().status == 0
    assert "hung" not in worker.out + worker.err


def test_a_call_that_keeps_the_gil_is_reported_too(shell):
    job = shell.topology(JOB.format(method="process", call="hold_the_gil"))
    run = shell.run("txstorm", "run", job, *HANG)
    assert run.status == 0
    assert "in hold_the_gil" in run.err
