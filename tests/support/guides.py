"""Runs the shell examples of docs/guide/wire.md."""

import re
import shutil

from support.processes import ROOT, WORDCOUNT, free_ports

_EXAMPLE = re.compile(r"^## (.*?)\n.*?^```sh\n(.*?)^```\n\n```text\n(.*?)^```", re.DOTALL | re.M)
_DIFFERS_EACH_TIME = re.compile(r'-?\d{12,}|(?<=\.1:)\d+|(?<=worker_id=")[\w-]+')


def wire_examples():
    text = (ROOT / "docs/guide/wire.md").read_text(encoding="utf-8")
    return {heading: (script, output) for heading, script, output in _EXAMPLE.findall(text)}


def follow(shell, heading):
    """Run the first example, which sets up, and that under `heading`. Return what it printed."""
    shutil.copy(WORDCOUNT, shell.folder)
    examples, ports = wire_examples(), free_ports(3)
    for name in dict.fromkeys([next(iter(examples)), heading]):
        script, output = examples[name]
        script = re.sub("670([0-2])", lambda port: str(ports[int(port[1])]), script)
        done = shell.run("sh", "-ec", script)
        assert done.status == 0, done.err
        assert _DIFFERS_EACH_TIME.sub("_", done.out) == _DIFFERS_EACH_TIME.sub("_", output), (
            done.err
        )
    return done.out
