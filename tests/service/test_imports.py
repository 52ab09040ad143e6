"""What a process does not use, it does not import."""

import subprocess
import sys

import pytest

JOB = """
    class Modules(Spout):
        def next_tuple(self):
            import sys

            print(*sys.modules)
            self.finish()

    class Job(Topology):
        modules = Modules.spec()
"""


def test_a_worker_draws_nothing(shell):
    run = shell.run("txstorm", "run", shell.topology(JOB), "-o", "txstorm.watch.port=0")
    modules = run.out.split()
    assert "txstorm.worker.snapshot" in modules
    assert {"rich", "txstorm.terminal", "txstorm.cli"}.isdisjoint(modules)


@pytest.mark.parametrize(
    ("module", "unused"),
    [
        ("service.twistd", {"rich", "txstorm.worker.snapshot", "txstorm.worker.monitoring.status"}),
        ("cli.main", {"rich", "txstorm.worker.worker"}),
        ("cli.wire", {"rich", "txstorm.worker.worker"}),
        ("cli.top", {"txstorm.worker.worker"}),
    ],
)
def test_imports_leave_out(module, unused):
    script = f"import sys, txstorm.{module}; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-P", "-c", script], text=True).split()
    assert unused.isdisjoint(modules)


def test_what_twisted_was_spared_still_works():
    script = """
import sys, warnings, txstorm
from twisted.python import compat
assert {"http.cookiejar", "urllib.request", "email"}.isdisjoint(sys.modules)
with warnings.catch_warnings(action="ignore"):
    jar = compat.cookielib.CookieJar
import http.cookiejar
assert jar is http.cookiejar.CookieJar is vars(http.cookiejar)["CookieJar"]
"""
    subprocess.run([sys.executable, "-P", "-c", script], check=True)
