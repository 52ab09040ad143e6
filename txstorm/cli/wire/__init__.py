"""`txstorm wire`: reads, receives, sends and passes on the traffic between workers.

docs/guide/wire.md is the manual.
"""

from typing import Any

from twisted.python import usage

from txstorm.cli.wire import decode, listen, numbers, proxy, send


class Options(usage.Options):
    synopsis = ""  # Twisted would print a synopsis here before each command's own.
    longdesc = "Reads, receives, sends and passes on the traffic between Storm's workers."
    subOptions: Any
    subCommands = [
        ["decode", None, decode.Options, "Show the frames and tuples in a capture."],
        ["listen", None, listen.Options, "Stand in for a receiving worker."],
        ["send", None, send.Options, "Stand in for a sending worker."],
        ["proxy", None, proxy.Options, "Stand between two workers, and put faults in their link."],
        ["numbers", None, numbers.Options, "Show the ids of a topology's tasks and streams."],
    ]

    def postOptions(self) -> None:
        if self.subCommand is None:
            raise usage.UsageError("name a command: decode, listen, send, proxy or numbers")

    def execute(self) -> int:
        status: int = self.subOptions.execute()
        return status
