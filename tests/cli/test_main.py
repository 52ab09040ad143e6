"""What the commands print, seen in this process."""

import sys

import pytest
from twisted.logger import Logger

from txstorm.cli.main import USAGE_ERROR, Options, main
from txstorm.service.log_setup import launched_observer


@pytest.mark.parametrize("command", [name for name, *_ in Options.subCommands])
def test_a_usage_error_shows_that_commands_usage(command, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["txstorm", command, "--bogus"])
    assert main() == USAGE_ERROR
    assert capsys.readouterr().err.startswith(f"Usage: txstorm {command}")


def test_logged_text_stays_text(capsys):
    Logger("topology.a.1", observer=launched_observer()).info("{text}", text="é\x1b[2J\rb\nc")
    assert capsys.readouterr().err == "[topology.a.1#info] é\\x1b[2J\\rb\n  c\n"
