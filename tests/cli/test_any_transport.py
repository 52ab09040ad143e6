"""The commands on the transports other than netty, which test_wordcount.py covers."""

import re
import shlex
import shutil
from collections import Counter

import pytest

from support.processes import ROOT, WORDCOUNT, parse_counts
from support.transports import NETTY

pytestmark = pytest.mark.large


@pytest.mark.parametrize(
    ("transport", "workers"),
    [
        ("zeromq", 2),
        ("txstorm.plugins.local.Context", 1),
    ],
)
def test_one_setting_moves_the_word_count(shell, transport, workers):
    text = (ROOT / "docs/reference/transports.md").read_text(encoding="utf-8") * 2
    options = "-o", f"input={shell.write('in.txt', text)}", "--workers", workers
    done = shell.run(
        "txstorm", "run", WORDCOUNT, *options, "-o", f"storm.messaging.transport={transport}"
    )
    assert (done.status, parse_counts(done.out)) == (0, Counter(text.split()))
    assert done.err.startswith("component"), "something was logged"


def test_the_commands_of_the_guide_to_writing_one(shell, monkeypatch, tmp_path_factory):
    shutil.copytree(ROOT / "examples", shell.folder / "examples")
    shell.write("README.md", "b a b")
    # pip installs it in a folder of this test's, and fetches nothing.
    site = str(shell.folder / "site")
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("h")))
    monkeypatch.setenv("PYTHONPATH", site)
    page = (ROOT / "docs/guide/writing-a-transport.md").read_text(encoding="utf-8")
    install, *commands = map(shlex.split, re.findall(r"(?m)^\$ (.*)", page))
    done = shell.run(*install, "--no-index", "--no-deps", "--no-build-isolation", "--target", site)
    assert done.status == 0, done.err

    listed, tested, measured, ran = runs = [shell.run(*command) for command in commands]
    assert [each.status for each in runs] == [0] * 4, [each.out + each.err for each in runs]
    assert "  provides isolation\n  txstorm.transport.unix.folder (default" in listed.out
    assert "\nunix conforms: " in tested.out
    assert re.search(r"(?m)^unix +[1-9].* ms\nnetty +[1-9].* ms$", measured.out)
    assert ran.out == "b 2\na 1\n"
    assert ran.err.startswith("component"), "something was logged"


def test_run_never_goes_without_authentication_in_silence(shell, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"))
    options = ["-o", f"input={shell.write('in.txt', 'a')}", "--workers=2"]
    options += ["-o", "storm.messaging.transport=support.scratch.Context"]
    done = shell.run("txstorm", "run", WORDCOUNT, *options)
    assert (done.status, done.out) == (0, "a 1\n")
    assert "declares no authentication, so any user here could send tuples" in done.err


@pytest.mark.parametrize("command", ["run", "check"])
@pytest.mark.parametrize("key", ["authentication", "tls.enable"])
def test_security_that_was_asked_for_is_not_dropped(shell, command, key):
    options = "-o", "storm.messaging.transport=local", "-o", f"{NETTY}{key}=true"
    done = shell.run("txstorm", command, WORDCOUNT, *options)
    assert done.status == 1
    assert f"{NETTY}{key} is on, but the transport local does not declare" in done.err
