"""The kit fails what is broken, at the right case and rule, and passes what is only different."""

import re
import shutil
from contextlib import closing
from itertools import islice

import pytest

from support.processes import ROOT
from support.transports import NoReports
from txstorm import interfaces
from txstorm.testing import TransportConformance
from txstorm.testing.conformance.bench import _claim_ports
from txstorm.testing.conformance.cases import CASES
from txstorm.testing.conformance.kit import Kit
from txstorm.testing.conformance.rules import Rule


@pytest.mark.large
class TestATransportWrittenFromScratch(NoReports, TransportConformance):
    transport = "support.scratch.Context"


def large(*values):
    return pytest.param(*values, marks=pytest.mark.large)


@pytest.mark.parametrize(
    ("transport", "case", "rule", "seen"),
    [
        ("drops_rarely", "order", Rule.LOSS, "did not arrive, though a later one did"),
        ("Reorders", "order", Rule.ORDER, "arrived after a later one"),
        ("BoundlessServer", "bounded_under_a_stalled_receiver", Rule.BOUNDS, "without bound"),
        ("LeaksTimer", "close_leaves_nothing", Rule.NOTHING_LEFT, "a timer for builtins.int"),
        large("drops_empty", "empty_payloads", Rule.EMPTY, r"message 1 for task 1 \(0 bytes\)"),
        large("drops_large", "large_payloads", Rule.LOSS, r"\(17825809 bytes\)"),
        large("duplicates", "order", Rule.ORDER, "arrived twice"),
        large("corrupts", "order", Rule.ORDER, "that it was not sent"),
        large("BoundlessClient", "bounded_without_a_link", Rule.BOUNDS, "without bound"),
        large("ResumesOne", "every_stalled_sender_flows_again", Rule.BOUNDS, "for task 2"),
        large("Hoards", "memory_stays_flat", Rule.BOUNDS, "keeps what it has delivered"),
        large("LeaksListener", "close_leaves_nothing", Rule.NOTHING_LEFT, "a listening socket"),
        large("LeaksThread", "term_leaves_nothing", Rule.NOTHING_LEFT, "the thread 'pump'"),
        large("NeverReconnects", "restarted_server", Rule.STATUS, "its restarted server"),
        large("ForgetsItsCount", "close_twice", Rule.CLOSE_AGAIN, r"\[7, 0, 0\]"),
        large("LosesOnClose", "close_with_data_pending", Rule.FLUSH, "3 of 3 messages"),
        large("ListensElsewhere", "listens_only_on_its_host", Rule.BIND_HOST, "on 127.0.0.2"),
        large("IgnoresTheSecret", "strangers_are_kept_out", Rule.STRANGERS, "without it delivered"),
        large("Blocks", "one_message", Rule.NO_BLOCKING, r"broken\.py:\d+"),
        large("Exits", "one_message", Rule.ENDS, "ended the process, with status 0"),
    ],
    ids=lambda value: value if isinstance(value, str) and value.isidentifier() else "",
)
def test_a_fault_is_caught(transport, case, rule, seen):
    hangs = transport in ("drops_empty", "ResumesOne", "NeverReconnects", "LosesOnClose", "Blocks")
    with closing(Kit(f"support.broken.{transport}", {}, patience=0.2 if hangs else 10)) as kit:
        verdict = kit.run(case)
    assert verdict.status == "FAIL"
    assert re.search(seen, verdict.reason), verdict.reason
    assert verdict.reason.endswith(str(rule))


def test_a_transport_that_hangs_on_one_message_is_not_waited_for_again():
    with closing(Kit("support.broken.NeverCloses", {}, patience=0.2)) as kit:
        first, *rest = map(kit.verdict, CASES)
    assert "in vain for close()" in first.reason
    assert {each[:2] for each in rest} == {("FAIL", "not run, because of how one_message failed")}


def test_kits_that_run_at_once_share_no_port():
    kits = [_claim_ports() for _ in range(50)]
    ports = [set(islice(kit, 200)) for kit in kits]
    assert len(set.union(*ports)) == sum(map(len, ports))


@pytest.mark.parametrize("rule", Rule)
def test_each_rule_is_in_the_words_of_its_docstring(rule):
    where, words = rule.value
    interface, _, member = where.partition(".")
    owner = getattr(interfaces, interface, interfaces)
    assert words in " ".join((owner[member] if member else owner).__doc__.split())


def test_the_command_gives_a_line_to_each_case_and_one_failure_spares_the_next(shell):
    shutil.copy(ROOT / "tests/support/broken.py", shell.folder)
    done = shell.run("txstorm", "conformance", "broken.Noisy", "wrong_direction", "bad_arguments")
    _, failed, passed, total = done.out.splitlines()
    assert re.match(r"FAIL wrong_direction: .*KeyError.*IConnection: \"Direction", failed)
    assert passed == "ok   bad_arguments"
    assert total == "broken.Noisy does not conform: 2 passed, 1 failed, 0 skipped"
    assert (done.status, done.err) == (1, "noise\n")


def test_the_command_passes_settings_on_and_needs_no_pytest(shell):
    shell.write("pytest.py", "raise ImportError")
    shutil.copy(ROOT / "examples/unix-transport/txstorm_unix.py", shell.folder)
    command = "txstorm conformance txstorm_unix.Context order -o unix.socket.folder=s"
    done = shell.run("env", "PYTHONPATH=.", *command.split())
    assert (done.status, done.out.splitlines()[1]) == (0, "ok   order")
    assert (shell.folder / "s").is_dir()


def test_the_command_names_a_transport_that_will_not_load(shell):
    done = shell.run("txstorm", "conformance", "no_such.Context")
    assert done.status == 1
    assert done.out.count("does not name an object") == 1
