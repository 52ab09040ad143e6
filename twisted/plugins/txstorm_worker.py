"""Tells twistd of `storm-worker`. Importing more here would install a reactor too early."""

from twisted.application.service import ServiceMaker

# twistd caches this variable's name, so renaming it would break existing installs.
storm_worker = ServiceMaker(
    "txstorm worker",
    "txstorm.service.plugin",
    "Run one worker of a Storm topology.",
    "storm-worker",
)
