import pytest
from twisted.internet.task import Clock
from twisted.logger import capturedLogs, formatEvent

from support.rig import sink, source, topology
from txstorm.cluster.local.assignment_file import AssignmentFile, format_assignment, read_assignment
from txstorm.errors import AssignmentError
from txstorm.topology.layout import Layout
from txstorm.worker.assignment import Address, Assignment

SPOUT = source([]).spec()
LAYOUT = Layout(topology(s=SPOUT, **{"z\n#": sink([]).spec(inputs=SPOUT, par=10)}), {})
DEALT = Assignment.deal(LAYOUT, [Address("127.0.0.1", 6700), Address("::1", 6701)])
TEXT = format_assignment(DEALT, LAYOUT)


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "assignment.yaml"
    path.write_text(TEXT)
    return path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_what_is_written_reads_back_however_it_is_saved(path, encoding):
    path.write_bytes(TEXT.replace("\n", "\r\n\r\n").encode(encoding))
    assert read_assignment(path, LAYOUT) == DEALT


def test_no_half_written_file_passes_for_another_assignment(path):
    whole = 0
    for length in range(len(TEXT)):
        path.write_text(TEXT[:length])
        try:
            assert read_assignment(path, LAYOUT) == DEALT
            whole += 1
        except AssignmentError as error:
            assert "assignment.yaml" in str(error)  # noqa: PT017
    assert whole == len(TEXT) - TEXT.rindex("]") - 1


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("[1, 1]", "[2, 2]", "task 1 is placed 0 times"),
        ("[3, 3]", "[3, 4]", "task 4 is placed 2 times"),
        ("[1, 1]", "[1, 2]", "1-2 are not tasks of one component"),
        ("[3, 3]", "[3, 99999999999999]", "are not tasks of one component"),
        (":6700", ":67000", "is not an address"),
        ("version", "verison", "unknown field `verison`"),
    ],
)
def test_a_mistake_is_named(path, old, new, complaint):
    path.write_text(TEXT.replace(old, new))
    with pytest.raises(AssignmentError, match=complaint):
        read_assignment(path, LAYOUT)


def follow(path):
    clock, seen = Clock(), []
    file = AssignmentFile(path, LAYOUT, clock)
    file.follow(lambda assignment: seen.append((assignment.version, assignment.leader.port)))
    return file, clock, seen


def test_a_new_version_applies_at_once_and_any_other_change_at_the_refresh(path):
    file, clock, seen = follow(path)
    path.write_text(TEXT.replace("version: 1", "version: 22"))
    clock.advance(0.5)
    assert seen == [(22, 6700)]
    path.write_text(TEXT.replace("version: 1", "version: 22").replace("6700", "80"))
    clock.pump([0.5] * 18)
    assert seen == [(22, 6700)]
    clock.pump([0.5] * 21)
    assert seen == [(22, 6700), (22, 80), (22, 80)]
    file.stop()
    assert clock.getDelayedCalls() == []


def test_a_broken_or_missing_file_keeps_the_last_good_assignment_and_says_why_once(path):
    _, clock, seen = follow(path)
    with capturedLogs() as events:
        path.write_text("version: [")
        clock.pump([0.5] * 40)
        path.unlink()
        clock.pump([0.5] * 20)
    assert seen == [(1, 6700)] * 3
    broken, missing = map(formatEvent, events)
    assert "Keeping version 1 of the assignment" in broken
    assert "not valid YAML" in broken
    assert "No such file" in missing
