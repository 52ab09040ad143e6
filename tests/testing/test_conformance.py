"""The kit fails what is broken, at the right case and rule, and passes what is only different."""

import re
import shutil
from contextlib import closing
from itertools import islice

import pytest

from support.certificates import pem_conf
from support.processes import ROOT
from support.transports import NETTY, NoIsolation, NoReports, NoSecret, NoTls
from txstorm import interfaces
from txstorm.testing import TransportConformance
from txstorm.testing.conformance.bench import _claim_ports
from txstorm.testing.conformance.cases import CASES
from txstorm.testing.conformance.kit import Kit
from txstorm.testing.conformance.rules import Rule


@pytest.mark.large
class TestATransportWrittenFromScratch(
    NoReports, NoSecret, NoTls, NoIsolation, TransportConformance
):
    transport = "support.scratch.Context"


MUTANTS = [
    ("drops_rarely", "order", Rule.LOSS, "did not arrive, though a later one did"),
    ("Reorders", "order", Rule.ORDER, "arrived after a later one"),
    ("BoundlessServer", "bounded_under_a_stalled_receiver", Rule.BOUNDS, "without bound"),
    ("LeaksTimer", "close_leaves_nothing", Rule.NOTHING_LEFT, "a timer for builtins.int"),
    ("drops_empty", "empty_payloads", Rule.EMPTY, r"message 1 for task 1 \(0 bytes\)"),
    ("drops_large", "large_payloads", Rule.LOSS, r"\(17825809 bytes\)"),
    ("duplicates", "order", Rule.ORDER, "arrived twice"),
    ("corrupts", "order", Rule.ORDER, "that it was not sent"),
    ("BoundlessClient", "bounded_without_a_link", Rule.BOUNDS, "without bound"),
    ("ResumesOne", "every_stalled_sender_flows_again", Rule.BOUNDS, "for task 2"),
    ("Hoards", "memory_stays_flat", Rule.BOUNDS, "keeps what it has delivered"),
    ("LeaksListener", "close_leaves_nothing", Rule.NOTHING_LEFT, "a listening socket"),
    ("LeaksThread", "term_leaves_nothing", Rule.NOTHING_LEFT, "the thread 'pump'"),
    ("NeverReconnects", "restarted_server", Rule.STATUS, "its restarted server"),
    ("ForgetsItsCount", "close_twice", Rule.CLOSE_AGAIN, r"\[7, 0, 0\]"),
    ("LosesOnClose", "close_with_data_pending", Rule.FLUSH, "3 of 3 messages"),
    ("ListensElsewhere", "listens_only_on_its_host", Rule.BIND_HOST, "on 127.0.0.2"),
    ("IgnoresTheSecret", "a_wrong_secret_is_refused", Rule.AUTHENTICATION, "a client with"),
    ("Blocks", "one_message", Rule.NO_BLOCKING, r"broken\.py:\d+"),
    ("Exits", "one_message", Rule.ENDS, "ended the process, with status 0"),
    ("RefusesTheSystemTask", "any_task_and_any_bytes", Rule.TASKS, "OverflowError"),
    ("LittleEndian", "interfaces", Rule.SERIALIZE, "serialised as"),
    ("DropsWhatWaited", "connect_before_bind", Rule.WAITS, "100 of 100 messages"),
    ("ServerSends", "wrong_direction", Rule.DIRECTION, "did not raise"),
    ("HidesItsPort", "interfaces", Rule.PORT, "have the ports"),
    ("ClosesLate", "closed_for_good", Rule.CLOSED, "straight after close"),
    ("AlwaysReady", "connect_before_bind", Rule.READY, "with no server"),
    ("CancelsEveryWait", "cancelling_affects_one_call", Rule.CANCEL, "CancelledError"),
    ("TakesPartOfABatch", "bad_batches_are_refused_whole", Rule.ALL_OR_NONE, "part of a"),
    ("RefusesLongBatches", "a_batch_of_any_length", Rule.ANY_LENGTH, "refused a batch"),
    ("IgnoresTheFrameLimit", "bad_batches_are_refused_whole", Rule.REFUSALS, "over the limit"),
    ("DeliversInsideSend", "lone_messages_arrive_after_the_send", Rule.NO_REENTRY, "inside"),
    ("WritableOnlyWhenLinked", "bounded_without_a_link", Rule.WRITABLE, "of a new client"),
    ("WakesEverySender", "each_waiting_sender_gets_room", Rule.ROOM, "BufferFull"),
    ("WritableWhenClosed", "close_fails_those_who_wait", Rule.WAITS_FAIL, "of a closed client"),
    ("NeverWaits", "recv_flag_0_waits", Rule.FLAGS, "with nothing sent"),
    ("KeepsACancelledWait", "cancelling_recv_loses_nothing", Rule.CANCEL_RECV, "10 of 10"),
    ("DealsTasksInTurn", "several_receivers", Rule.RECEIVERS, "went to two receivers"),
    ("TakesAnyFlags", "bad_arguments", Rule.RECV_ARGUMENTS, "did not raise"),
    ("ReceivesWhenClosed", "close_fails_those_who_wait", Rule.RECV_FAILS, "of a closed server"),
    ("Overcounts", "close_counts_what_was_not_received", Rule.SERVER_CLOSE, "counted 6"),
    ("NeedsADefault", "one_message", Rule.PREPARE, "KeyError"),
    ("BindsWithoutADeferred", "one_message", Rule.BIND, "not a Deferred"),
    ("BindFailsOtherwise", "port_in_use", Rule.BIND_ERROR, "OSError"),
    ("SharesClients", "connections_are_independent", Rule.CONNECT, "the same client twice"),
    ("TakesAnyPort", "bad_arguments", Rule.BAD_PORT, "to port 0"),
    ("TermClosesNothing", "term_closes_everything", Rule.TERM, "after term"),
    ("ForgetsToFreeTasks", "backpressure_reports", Rule.BACKPRESSURE, "only task 3"),
    ("ReportsNoLoad", "load_reports", Rule.LOAD, "to have the loads"),
    ("KeepsReports", "reports_end_with_their_link", Rule.REPORTS_END, "a report was kept"),
    ("NeverTellsOfReports", "backpressure_reports", Rule.REPORTED, "after a report"),
    ("HidesItsBackoff", "reconnecting_backs_off", Rule.BACKING_OFF, "is_backing_off"),
    ("ShowsTheSecret", "a_wrong_secret_is_refused", Rule.CAUSE, "shows the secret"),
    ("IgnoresTheHost", "the_host_is_honoured", Rule.HOST, "went to 127.0.0.1"),
    ("Hammers", "reconnecting_backs_off", Rule.BACKOFF, "after 20 attempts"),
    ("WideOpen", "strangers_are_kept_out", Rule.STRANGERS, "it tried to listen"),
    ("TrustsTheFlag", "a_wrong_secret_is_refused", Rule.AUTHENTICATION, "a client with"),
    ("SendsTheSecret", "the_secret_is_never_sent", Rule.SECRET_UNSENT, "could be read"),
    ("IgnoresTls", "tls_hides_the_payload", Rule.ENCRYPTION, "could be read"),
    ("OnlyMasks", "tls_hides_the_payload", Rule.ENCRYPTION, "pattern could be seen"),
    ("TrustsAnyCertificate", "tls_refuses_strangers", Rule.CERTIFICATES, "untrusted certificate"),
    ("FalselyIsolated", "isolation_opens_no_network_socket", Rule.ISOLATION, "opened a network"),
]
IN_EVERY_RUN = {"drops_rarely", "Reorders", "BoundlessServer", "LeaksTimer"}
# Only waiting shows these faults, so the kit is given little patience. TCP needs more of it.
PATIENCE = dict.fromkeys(
    [
        "drops_empty",
        "ResumesOne",
        "NeverReconnects",
        "LosesOnClose",
        "Blocks",
        "DropsWhatWaited",
        "KeepsACancelledWait",
    ],
    0.2,
) | dict.fromkeys(
    ["ForgetsToFreeTasks", "ReportsNoLoad", "NeverTellsOfReports", "HidesItsBackoff"], 1
)
BROKER = {"broker.url": "x"}


@pytest.mark.parametrize(
    ("transport", "case", "rule", "seen"),
    [
        pytest.param(*row, id=row[0], marks=[] if row[0] in IN_EVERY_RUN else pytest.mark.large)
        for row in MUTANTS
    ],
)
def test_a_fault_is_caught(transport, case, rule, seen):
    patience = PATIENCE.get(transport, 10)
    with closing(Kit(f"support.broken.{transport}", BROKER, patience)) as kit:
        verdict = kit.run(case)
    assert verdict.status == "FAIL"
    assert re.search(seen, verdict.reason), verdict.reason
    assert verdict.reason.endswith(str(rule))


def test_every_rule_has_a_mutant():
    assert {rule for _, _, rule, _ in MUTANTS} == set(Rule)


def test_a_transport_that_hangs_on_one_message_is_not_waited_for_again():
    with closing(Kit("support.broken.NeverCloses", {}, patience=0.2)) as kit:
        first, *rest = map(kit.verdict, CASES)
    assert "in vain for close()" in first.reason
    assert set(rest) == {("not run", f"one_message failed: {first.reason}", "")}


@pytest.mark.large
def test_the_users_settings_reach_every_case_unless_it_needs_its_own(tmp_path):
    (tmp_path / "secret").write_text("from a file")
    conf = (
        BROKER
        | pem_conf(tmp_path)
        | {
            NETTY + "authentication": True,
            "storm.zookeeper.topology.auth.payload.file": str(tmp_path / "secret"),
            NETTY + "min.sleep.ms": 7,
        }
    )
    cases = "strangers_are_kept_out", "a_wrong_secret_is_refused", "tls_refuses_strangers"
    with closing(Kit("support.broken.NeedsAKey", conf)) as kit:
        assert [kit.verdict(name) for name in cases] == [("ok", "", "")] * 3


@pytest.mark.large
def test_a_case_that_cannot_run_is_not_shown_as_passed(shell):
    done = shell.run("txstorm", "conformance", "netty", "tls_hides_the_payload")
    _, line, total = done.out.splitlines()
    assert re.fullmatch(r"not run tls_hides_the_payload: .*pip install 'txstorm\[tls\]'", line)
    assert total == "netty is not fully checked: 1 passed, 0 failed, 0 skipped, 1 not run"
    assert done.status == 1


@pytest.mark.large
def test_under_pytest_a_transport_that_cannot_start_fails_any_case(shell):
    source = """
        from txstorm.testing import TransportConformance

        class TestMine(TransportConformance):
            transport = "no_such.Context"
    """
    done = shell.run("pytest", "-q", "-k", "close_twice", shell.write("test_mine.py", source))
    assert done.status == 1
    assert "not run: storm.messaging.transport is 'no_such.Context'" in done.out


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
    command = "txstorm conformance txstorm_unix.Context order -o txstorm.transport.unix.folder=s"
    done = shell.run("env", "PYTHONPATH=.", *command.split())
    assert (done.status, done.out.splitlines()[1]) == (0, "ok   order")
    assert (shell.folder / "s").is_dir()


@pytest.mark.parametrize(
    ("transport", "cause"),
    [
        ("no_such.Context", "does not name an object"),
        pytest.param("broken.NeedsAKey", "set broker.url", marks=pytest.mark.large),
        pytest.param("broken.Exits", "it ended the process", marks=pytest.mark.large),
    ],
)
def test_when_no_case_can_run_the_cause_is_the_one_line(shell, transport, cause):
    shutil.copy(ROOT / "tests/support/broken.py", shell.folder)
    done = shell.run("txstorm", "conformance", transport)
    assert (done.status, done.out) == (1, "")
    assert re.fullmatch(f"txstorm: cannot test {transport}: .*{cause}.*\n", done.err)
