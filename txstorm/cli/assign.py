"""`txstorm assign`."""

import sys
from contextlib import redirect_stdout

from twisted.python import usage

from txstorm.cluster.files import load_layout
from txstorm.cluster.local.assignment_file import format_assignment
from txstorm.errors import AssignmentError
from txstorm.service.options import ConfOptions
from txstorm.worker import Address, Assignment


class Options(ConfOptions):
    synopsis = "FILE.py HOST:PORT... [--config storm.yaml] [-o KEY=VALUE]..."
    longdesc = "Prints an assignment that deals the topology's executors out among the workers."

    def parseArgs(self, *arguments: str) -> None:
        if len(arguments) < 2:
            raise usage.UsageError("name a topology file, then each worker's HOST:PORT")
        self["topology"], *self["workers"] = arguments

    def execute(self) -> int:
        addresses = list(dict.fromkeys(map(Address.parse, self["workers"])))
        with redirect_stdout(sys.stderr):  # What the file prints is no part of the assignment.
            layout = load_layout(self["topology"], self.overrides, self.read_files())
        if len(addresses) > len(layout.executors):
            raise AssignmentError(
                f"name at most {len(layout.executors)} workers: the topology has no more executors"
            )
        print(format_assignment(Assignment.deal(layout, addresses), layout), end="")
        return 0
