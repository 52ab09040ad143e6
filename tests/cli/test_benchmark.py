"""`txstorm benchmark`."""

import re
import shutil

import pytest

from support.processes import ROOT

pytestmark = pytest.mark.large


@pytest.fixture(autouse=True)
def broken(shell):
    shutil.copy(ROOT / "tests/support/broken.py", shell.folder)


def test_a_slow_transport_is_measured_as_slow(shell):
    shell.write(
        "slow.py",
        """
        import time
        from broken import Faulty

        class Context(Faulty):
            class Client:
                def send_batch(self, messages):
                    time.sleep(0.02)
                    super().send_batch(messages)
        """,
    )
    done = shell.run("txstorm", "benchmark", "slow.Context", "--rounds=1")
    assert (done.status, done.err) == (0, "")
    _, slow, netty, note = (re.split(" {2,}", line) for line in done.out.splitlines())
    # At most 1,000 messages in each send, and a round trip is two sends.
    assert 0 < int(slow[1].replace(",", "")) <= 1000 / 0.02
    assert float(slow[4].removesuffix(" ms")) >= 40
    assert (slow[0], netty[0], netty[3]) == ("slow.Context", "netty", "100%")
    assert "between two processes" in note[0]


def test_a_transport_that_loses_messages_gets_no_figures(shell):
    done = shell.run("txstorm", "benchmark", "broken.loses_the_second")
    assert (done.status, done.out) == (1, "")
    sent, arrived = re.search(r"(\d+) bytes were sent, but (\d+) arrived", done.err).groups()
    assert int(sent) - int(arrived) == 100
