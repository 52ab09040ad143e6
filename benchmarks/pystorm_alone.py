"""The acked word count in pystorm's subprocesses, with no JVM: pystorm's best case.

What the JVM would do (routing, acking, the network, the other end of each pipe) is done here for
free, and each process has all its input waiting and room for its output.
"""

import fcntl
import json
import random
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

from corpus import check_counts, make_text

TASK = Path(__file__).with_name("contenders") / "pystorm_task.py"
WORDS = 100_000
PENDING = 3000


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
    command = [sys.executable, TASK, name]
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0) as task:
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


def run_pystorm(path: Path) -> tuple[list, float]:
    line_count = len(path.read_text().splitlines())
    commands = []
    for start in range(1, line_count + 1, PENDING):
        ids = range(start, min(start + PENDING, line_count + 1))
        commands += [{"command": "next"}] * len(ids) + [{"command": "ack", "id": id} for id in ids]
    lines, spout_cpu = run_task("Lines", path, commands, [])
    words, split_cpu = run_task("Split", path, as_inputs(lines), ["line"])
    last_tick = as_inputs([[1]], "__system", "__tick")
    totals, count_cpu = run_task("Count", path, as_inputs(words) + last_tick, ["word"])
    return totals, spout_cpu + split_cpu + count_cpu


def words_per_cpu_second() -> float:
    text = make_text(WORDS)
    with TemporaryDirectory() as folder:
        path = Path(folder, "input")
        path.write_text(text.content)
        totals, cpu = run_pystorm(path)
    check_counts("".join(f"{word} {count}\n" for word, count in totals), text.counts)
    return WORDS / cpu
