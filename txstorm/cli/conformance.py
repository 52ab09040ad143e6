"""`txstorm conformance`."""

import os
import signal
import sys
from collections import Counter
from contextlib import closing
from typing import Any

from twisted.python import usage

from txstorm.cluster.outcome import FAILURE
from txstorm.config import Settings
from txstorm.errors import TxStormError
from txstorm.service.options import ConfOptions, whole_number
from txstorm.testing.conformance.cases import CASES, FIRST_CASE
from txstorm.testing.conformance.kit import PATIENCE_SECONDS, Kit


class Options(ConfOptions):
    synopsis = "NAME [CASE]... [--config storm.yaml] [-o KEY=VALUE]..."
    longdesc = "Tests a transport. Exits with 0 only if every case that applies ran and passed."
    optParameters: Any = [
        ["patience", None, PATIENCE_SECONDS, "Seconds that a case may be stuck.", whole_number]
    ]

    def parseArgs(self, *arguments: str) -> None:
        if not arguments:
            raise usage.UsageError("name a transport, such as netty or my_module.Context")
        self["transport"], *self["cases"] = arguments
        for name in self["cases"]:
            if name not in CASES:
                raise usage.UsageError(f"{name!r} is not a case: use any of {', '.join(CASES)}")

    def execute(self) -> int:
        conf = self.read_transport_conf()
        Settings.from_conf(conf)
        sys.path.append(os.getcwd())  # So that a transport can be tried before it is installed.
        seen: Counter[str] = Counter()
        with closing(Kit(self["transport"], conf, self["patience"])) as kit:
            for name in dict.fromkeys([FIRST_CASE, *(self["cases"] or CASES)]):
                try:
                    if obstacle := kit.obstacle():
                        raise TxStormError(f"cannot test {self['transport']}: {obstacle}")
                    verdict = kit.verdict(name)
                except KeyboardInterrupt:
                    return 128 + signal.SIGINT
                seen[verdict.status] += 1
                print(f"{verdict.status:4} {name}: {verdict.reason}".removesuffix(": "), flush=True)
        if seen["FAIL"]:
            outcome = "does not conform"
        elif seen["not run"]:
            outcome = "is not fully checked"
        else:
            outcome = "passes these cases" if self["cases"] else "conforms"
        counts = f"{seen['ok']} passed, {seen['FAIL']} failed, {seen['skip']} skipped"
        if seen["not run"]:
            counts += f", {seen['not run']} not run"
        print(f"{self['transport']} {outcome}: {counts}")
        return FAILURE if seen["FAIL"] or seen["not run"] else 0
