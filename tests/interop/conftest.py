import threading
from contextlib import ExitStack

import pytest
from twisted.internet import reactor

from interop.harness.direction import Direction, sasl
from interop.harness.jvm import Jvm
from interop.harness.mixed_run import MixedRun
from interop.harness.network import outside_interfaces
from interop.harness.our_side import OurSide
from interop.harness.releases import VERSIONS, has
from interop.harness.their_side import TheirSide


def pytest_configure():
    if interfaces := outside_interfaces():
        raise pytest.UsageError(
            f"Storm's server would listen on {', '.join(interfaces)}. Use `make test-interop`, "
            "which runs these tests in a network namespace that has only loopback."
        )


def pytest_collection_modifyitems(items):
    def applies(item):
        needs = item.get_closest_marker("needs")
        return needs is None or has(item.callspec.params["jvm"], *needs.args)

    # Left out and not skipped, since a skip is a failure here.
    items[:] = filter(applies, items)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return fail_if_skipped((yield))


def fail_if_skipped(report):
    if report.skipped:
        report.outcome = "failed"
        report.longrepr = f"An interop test may not be skipped: {report.longrepr}"
        vars(report).pop("wasxfail", None)
    return report


@pytest.fixture(scope="session", params=VERSIONS)
def jvm(request, tmp_path_factory):
    jvm = Jvm(request.param, tmp_path_factory.mktemp("jvm"))
    yield jvm
    jvm.close()


@pytest.fixture(scope="session")
def running_reactor():
    thread = threading.Thread(target=reactor.run, args=[False], daemon=True)
    thread.start()
    yield
    reactor.callFromThread(reactor.stop)
    thread.join(10)


@pytest.fixture
def theirs(jvm):
    start = len(jvm.log)
    with ExitStack() as cleanup:
        yield TheirSide(jvm, cleanup)
        print("Storm's log:", jvm.log[start:][-8000:], sep="\n")


@pytest.fixture
def ours(jvm, running_reactor):
    with ExitStack() as cleanup:
        side = OurSide(jvm.version, cleanup)
        yield side
    print("txstorm's log:", side.log[-8000:], sep="\n")
    assert not [event["log_failure"] for event in side.events if "log_failure" in event]


@pytest.fixture(params=["to_storm", "from_storm"])
def direction(request, ours, theirs):
    return Direction(ours, theirs) if request.param == "to_storm" else Direction(theirs, ours)


@pytest.fixture(params=[{}, sasl()], ids=["open", "sasl"])
def conf(request):
    return request.param


@pytest.fixture
def mixed_run(shell, jvm, theirs):
    yield lambda *arguments, **options: MixedRun(shell, jvm, theirs, *arguments, **options)
    for process in shell.processes:
        print("The worker's log:", (process.out + process.err)[-8000:], sep="\n")
