"""Follows the tutorial in an empty folder, and runs the tests in the guide to testing."""

import re
import signal
import subprocess

import pytest

from support.processes import PATIENCE, ROOT, until

BLOCK = re.compile(r"(?:as\s`([\w.]+)`:\n\n)?^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def blocks(page):
    """The file that each block is to be saved as, if any, and its language and text."""
    return BLOCK.findall((ROOT / "docs/guide" / page).read_text(encoding="utf-8"))


STEPS = blocks("tutorial.md")
*FINITE, ENDLESS = [step for step in STEPS if step[1] == "console"]


def start(shell, step):
    """Write the files as they are by that step, and start its command."""
    for name, language, text in STEPS[: STEPS.index(step)]:
        if name:
            shell.write(name, text)
        elif language == "diff" and "(Pdb)" in step[2]:
            old, new = re.sub(r"(?m)^(\+.*\n| )", "", text), re.sub(r"(?m)^[+ ]", "", text)
            shell.write("visits.py", (shell.folder / "visits.py").read_text().replace(old, new))
    command, *lines = step[2].splitlines()
    return shell.start(*command.split()[1:], stdin=subprocess.PIPE), lines


@pytest.mark.parametrize("step", FINITE, ids=lambda step: step[2].partition("\n")[0])
@pytest.mark.large
def test_a_command_prints_what_the_tutorial_shows(shell, step):
    run, lines = start(shell, step)
    typed = "".join(f"{line[6:]}\n" for line in lines if line.startswith("(Pdb) "))
    run.popen.communicate(typed.encode(), timeout=PATIENCE)
    assert run.wait().status == 0, run.out + run.err
    for line in lines:
        assert line in run.out + run.err


@pytest.mark.large
def test_the_bottleneck_is_named(shell):
    run, lines = start(shell, ENDLESS)
    run.expect(lines[0])
    until(lambda: "'locate' is the bottleneck" in shell.run("txstorm", "top").out)
    run.popen.send_signal(signal.SIGINT)
    run.popen.communicate(timeout=PATIENCE)
    assert run.wait().status == 130


def test_the_tests_on_the_page_about_testing():
    namespace = {}
    for _, _, text in blocks("testing.md"):
        exec(text, namespace)
    tests = [test for name, test in namespace.items() if name.startswith("test_")]
    assert len(tests) == 8
    for test in tests:
        test()
