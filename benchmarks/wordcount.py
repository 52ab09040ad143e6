"""Words per CPU-second in the acked word count of examples/wordcount.py.

txstorm  `txstorm run --workers 2` with the example's own settings. All CPU time counts: the
         launcher and both workers, from start-up to exit.
pystorm  The same components' methods in pystorm subprocesses, on JSON pipes. This is pystorm's
         best case: only its own processes count, after start-up. What the JVM would do (routing,
         acking, the network, the other end of each pipe) is done here for free, and each process
         has all its input waiting and room for its output.

Both results are checked against `collections.Counter`.
"""

import fcntl
import json
import random
import resource
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

from corpus import make_lines

HERE = Path(__file__).parent
WORDS = {"txstorm": 20_000_000, "pystorm": 400_000}  # Only ours counts its start-up.
PENDING = 3000


def run_txstorm(path: Path) -> tuple[dict[str, int], float]:
    def cpu() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = cpu()
    command = [
        Path(sys.executable).with_name("txstorm"),
        "run",
        HERE.parent / "examples/wordcount.py",
    ]
    done = subprocess.run([*command, "--workers=2", "-o", f"input={path}"], capture_output=True)
    if done.returncode:
        raise SystemExit(done.stderr.decode())
    counts = {word: int(count) for word, count in map(str.split, done.stdout.decode().splitlines())}
    return counts, cpu() - before


def run_task(name: str, path: Path, messages: list[dict], fields: list[str]) -> tuple[list, float]:
    """Feed `messages` to one pystorm process. Return what it emitted, and its CPU time."""
    context = {
        "taskid": 1,
        "componentid": name,
        "source->stream->fields": {"up": {"default": fields}},
    }
    handshake = {"pidDir": str(path.parent), "conf": {"input": str(path)}, "context": context}
    feed = "".join(f"{json.dumps(message)}\nend\n" for message in [handshake, *messages]).encode()
    pipe = subprocess.PIPE
    command = [sys.executable, HERE / "pystorm_task.py", name]
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0) as task:
        if sys.platform == "linux":
            fcntl.fcntl(task.stdout, fcntl.F_SETPIPE_SZ, 2**20)

        def write() -> None:
            with open(task.stdin.fileno(), "wb", closefd=False) as stdin:
                stdin.write(feed)
            task.stdin.close()

        Thread(target=write).start()
        chunks = []
        while chunk := task.stdout.read(2**20):
            chunks.append(chunk)
            time.sleep(0.002)  # A reader that waited on the pipe would cost each write a wake-up.
        cpu = float(task.stderr.read().split()[-1])
    replies = map(json.loads, b"".join(chunks).split(b"\nend\n")[:-1])
    return [reply["tuple"] for reply in replies if reply.get("command") == "emit"], cpu


def as_inputs(rows: list[list], source: str = "up", stream: str = "default") -> list[dict]:
    return [
        {
            "id": str(random.getrandbits(63)),
            "comp": source,
            "stream": stream,
            "task": 1,
            "tuple": row,
        }
        for row in rows
    ]


def run_pystorm(path: Path) -> tuple[dict[str, int], float]:
    line_count = len(path.read_text().splitlines())
    commands = []
    for start in range(1, line_count + 1, PENDING):
        ids = range(start, min(start + PENDING, line_count + 1))
        commands += [{"command": "next"}] * len(ids) + [{"command": "ack", "id": id} for id in ids]
    lines, spout_cpu = run_task("Lines", path, commands, [])
    words, split_cpu = run_task("Split", path, as_inputs(lines), ["line"])
    last_tick = as_inputs([[1]], "__system", "__tick")
    totals, count_cpu = run_task("Count", path, as_inputs(words) + last_tick, ["word"])
    return dict(totals), spout_cpu + split_cpu + count_cpu


def measure(rounds: int) -> dict[str, list[float]]:
    runners = {"txstorm": run_txstorm, "pystorm": run_pystorm}
    rates: dict[str, list[float]] = {name: [] for name in runners}
    with TemporaryDirectory() as folder:
        paths = {name: Path(folder, f"{name}.txt") for name in runners}
        expected = {}
        for name, path in paths.items():
            path.write_text("".join(make_lines(WORDS[name])))
            expected[name] = Counter(path.read_text().split())
        for _ in range(rounds):
            for name, run in runners.items():
                counts, cpu = run(paths[name])
                if counts != expected[name]:
                    raise SystemExit(f"{name} miscounted")
                rates[name].append(WORDS[name] / cpu)
    return rates
