"""`txstorm wire numbers`."""

from typing import Any

from twisted.python import usage

from txstorm.cli.wire.options import WireOptions
from txstorm.cli.wire.report import Report


class Options(WireOptions):
    synopsis = "--topology FILE.py [--storm VERSION] [--json]"
    longdesc = "Shows the ids of a topology's tasks and streams, which are all that the wire has."

    def postOptions(self) -> None:
        if self["topology"] is None:
            raise usage.UsageError("name a topology, with --topology FILE.py")

    def work(self, report: Report) -> None:
        assert self.names is not None
        layout = self.names.layout
        for name, component in layout.components.items():
            if component.tasks:
                report.write({"frame": "component", "name": name, "tasks": list(component.tasks)})
            for stream in component.streams.values():
                readers = [reader.name for reader in layout.subscribers(stream)]
                if readers or not stream.name.startswith("__"):
                    record: dict[str, Any] = {
                        "frame": "stream",
                        "component": name,
                        "name": stream.name,
                        "id": stream.number,
                        "fields": stream.fields,
                        "readers": readers,
                    }
                    report.write(record)
