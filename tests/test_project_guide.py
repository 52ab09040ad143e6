"""Follows the guide to starting a project, from an empty folder to an installed wheel."""

import os
import re
import shlex
import sysconfig
import venv
from pathlib import Path

import pytest

from support.processes import ROOT

STEP = re.compile(r"(?:as\s`([\w./]+)`:\n\n)?^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def make_environment(folder):
    """In place of the guide's first commands: it borrows the tests' packages, and changes none."""
    venv.create(folder, symlinks=True)
    packages = sysconfig.get_path("purelib", "venv", {"base": folder})
    Path(packages, "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    for command in "mypy", "pip", "pytest", "txstorm":
        script = folder / "bin" / command
        script.write_text(f'#!/bin/sh\nexec {folder}/bin/python -P -m {command} "$@"\n')
        script.chmod(0o755)
    # pip reads this negative option's value the other way round.
    offline = "PIP_NO_INDEX=1", "PIP_NO_BUILD_ISOLATION=0"
    return "env", f"PATH={folder / 'bin'}:{os.environ['PATH']}", *offline


@pytest.mark.large
@pytest.mark.timeout(600)
def test_each_command_prints_what_the_guide_shows(shell):
    environment = make_environment(shell.folder / ".venv")

    def run(command):
        done = shell.start(*environment, *shlex.split(command)).wait(400)
        return done.status, done.out + done.err

    for name, language, text in STEP.findall((ROOT / "docs/guide/project.md").read_text("utf-8")):
        if name:
            shell.write(name, text)
        elif language == "console":
            for command, *lines in map(str.splitlines, text.split("$ ")[1:]):
                status, printed = run(command)
                assert status == 0, printed
                assert [line for line in lines if line not in printed] == [], printed

    # The two mistakes that it says would be found.
    for file, right, wrong, command, complaint in (
        ("components", "values.cents", "values.cent", "mypy", 'has no attribute "cent"'),
        ("daily", '{parse: Grouping.fields("day")}', "lines", "txstorm check {}", "lacks"),
    ):
        path = shell.folder / f"src/shop/{file}.py"
        path.write_text(path.read_text().replace(right, wrong))
        status, printed = run(command.format(path))
        assert (status, complaint in printed) == (1, True), printed
