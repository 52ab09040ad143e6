import random
import sys
from collections import Counter

import pytest

from support.processes import ROOT, WORDCOUNT, parse_counts

TEXTS = {
    "empty": "",
    "english": (ROOT / "docs/reference/transports.md").read_text(encoding="utf-8") * 20,
    "foreign": "größer naïve Привет мир\n\n你好　世界 😀 😀\nمرحبا größer\tनमस्ते {x} %s" * 300,
}
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)
"""


def count(shell, workers, *options):
    return shell.run(
        "txstorm", "run", WORDCOUNT, "--workers", workers, "-o", "input=in.txt", *options
    )


@pytest.mark.parametrize(("name", "workers"), [("empty", 3), ("english", 2), ("foreign", 1)])
def test_counts_equal_counters(shell, name, workers):
    (shell.folder / "in.txt").write_text(TEXTS[name], encoding="utf-8")
    done = count(shell, workers)
    assert parse_counts(done.out) == Counter(TEXTS[name].split())
    assert done.status == 0
    assert [line.split()[0] for line in done.err.splitlines()] == [
        *("component", "lines", "split", "count", "report", "txstorm:")
    ]


def test_a_list_at_a_time_gives_the_same_counts(shell):
    (shell.folder / "in.txt").write_text(TEXTS["foreign"], encoding="utf-8")
    example = WORDCOUNT.with_name("wordcount_lists.py")
    done = shell.run("txstorm", "run", example, "--workers=2", "-o", "input=in.txt")
    assert (done.status, parse_counts(done.out)) == (0, Counter(TEXTS["foreign"].split()))


@pytest.mark.parametrize(
    "setting",
    ["topology.acker.executors=0", "topology.worker.receiver.thread.count=3"],
)
@pytest.mark.large
def test_settings_do_not_change_the_result(shell, setting):
    (shell.folder / "in.txt").write_text(TEXTS["english"], encoding="utf-8")
    expected = Counter(TEXTS["english"].split())
    assert parse_counts(count(shell, 2, "-o", setting).out) == expected


def test_a_file_saved_on_windows_counts_the_same(shell):
    (shell.folder / "in.txt").write_bytes(b"\xef\xbb\xbfa b\r\n\r\na\r\n")
    assert count(shell, 1).out == "a 2\nb 1\n"


def test_a_file_that_is_not_utf_8_fails_and_prints_no_counts(shell):
    (shell.folder / "in.txt").write_bytes(b"fine\n" * 10_000 + b"caf\xe9\n")
    done = count(shell, 2)
    assert (done.status, done.out) == (1, "")
    assert "'utf-8' codec can't decode byte 0xe9" in done.err


@pytest.mark.large
@pytest.mark.timeout(900)
@pytest.mark.parametrize("workers", [1, 2, 3])
def test_a_hundred_megabytes_take_no_more_memory_than_ten(shell, workers):
    draw = random.Random(1)
    vocabulary = [f"wörd{number}" for number in range(20_000)]
    block = "".join(" ".join(draw.choices(vocabulary, k=12)) + "\n" for _ in range(8000))
    peaks = {}
    for megabytes in 10, 100:
        repeats = -(-megabytes * 10**6 // len(block.encode()))
        (shell.folder / "in.txt").write_text(block * repeats, encoding="utf-8")
        # A small parent, because a child starts with its parent's peak.
        run = shell.start(
            sys.executable,
            "-c",
            PEAK,
            "txstorm",
            "run",
            WORDCOUNT,
            "-w",
            workers,
            "-o",
            "input=in.txt",
        )
        assert run.wait(800).status == 0, run.err
        assert parse_counts(run.out) == {
            word: n * repeats for word, n in Counter(block.split()).items()
        }
        peaks[megabytes] = int(run.err.split()[-1])
    print(f"peak of the largest process: {peaks}")
    assert peaks[100] <= 1.2 * peaks[10]
