"""`txstorm wire`: reads, receives and sends Storm's traffic.

docs/guide/debugging.md is the manual.
"""

import os
import sys
from typing import Any

from twisted.python import usage

from txstorm.cli.wire import decode, listen, send
from txstorm.cluster.outcome import FAILURE


class Options(usage.Options):
    synopsis = ""  # It would come before that of each command.
    longdesc = "Reads, receives and sends the traffic between Storm's workers."
    subOptions: Any
    subCommands = [
        ["decode", None, decode.Options, "Show the frames and tuples in a captured stream."],
        ["listen", None, listen.Options, "Stand in for a receiving worker."],
        ["send", None, send.Options, "Stand in for a sending worker."],
    ]

    def postOptions(self) -> None:
        if self.subCommand is None:
            raise usage.UsageError("name a command: decode, listen or send")

    def execute(self) -> int:
        try:
            status: int = self.subOptions.execute()
        except BrokenPipeError:  # As under `head`. Python would complain of it again at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return FAILURE
        return status
