"""The Java peer's process."""

import itertools
import json
import subprocess

from support.processes import ROOT

_OPTIONS = [
    "-Xmx1g",
    "-Dfile.encoding=UTF-8",  # As from Java 18 on. A partial key is hashed in this encoding.
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    # Netty 4.2 checks the server's name by default, but Storm gives it none. Without this, Storm's
    # TLS client refuses every server, Storm's own too.
    "-Dorg.apache.storm.shade.io.netty.handler.ssl.defaultEndpointVerificationAlgorithm=NONE",
    # Old releases of Kryo and Netty reach into these packages.
    *(
        f"--add-opens=java.base/{package}=ALL-UNNAMED"
        for package in ("java.lang", "java.net", "java.nio", "java.util", "sun.nio.ch")
    ),
]


class JavaError(Exception):
    """A command threw. The message is its stack trace."""


def format_messages(messages):
    return " ".join([f"{task}:{payload.hex()}" for task, payload in messages])


def parse_messages(words):
    pairs = (word.split(":") for word in words.split())
    return [(int(task), bytes.fromhex(payload)) for task, payload in pairs]


class Jvm:
    def __init__(self, version, folder):
        self.version = version
        classpath = ROOT / "build" / "interop" / version / "classpath"
        assert classpath.exists(), f"no peer is built for Storm {version}: use `make test-interop`"
        self._log = folder / "storm.log"
        self._names = map(str, itertools.count())
        self._command = ["java", *_OPTIONS, "-cp", classpath.read_text().strip(), "peer.Peer"]
        self._start()

    def _start(self):
        with open(self._log, "ab") as log:
            self._process = subprocess.Popen(
                self._command,
                cwd=self._log.parent,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                encoding="utf-8",
            )

    @property
    def log(self):
        return self._log.read_text(encoding="utf-8", errors="replace")

    def create(self, kind, **arguments):
        """Make an object in the JVM, and return a function that calls its methods."""
        if self._process.poll() is not None:  # It failed an earlier test, but need not fail this.
            self._start()
        name = next(self._names)
        self._call(kind, name, arguments)
        return lambda method, **arguments: self._call(method, name, arguments)

    def close(self):
        self._process.kill()
        self._process.wait()

    def _call(self, command, name, arguments):
        request = json.dumps({"command": command, "name": name, **arguments})
        try:
            print(request, file=self._process.stdin, flush=True)
            line = self._process.stdout.readline()
        except BaseException:
            self.close()  # Its late reply would be taken for the next command's.
            raise
        assert line, f"the JVM ended:\n{self.log[-4000:]}"
        reply = json.loads(line)
        if "error" in reply:
            raise JavaError(reply["error"])
        return reply["result"]
