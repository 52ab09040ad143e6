"""A real PostgreSQL server on loopback."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from support.processes import reserve_port, until

PASSWORD = "battery-staple"


def _programs():
    """Debian keeps them off the PATH."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    return Path(found).parent


@contextmanager
def postgres():
    """Gives the SQLAlchemy URL of an empty database."""
    with tempfile.TemporaryDirectory(prefix="postgres") as folder:
        port, log = reserve_port(), Path(folder, "log")
        Path(folder, "password").write_text(PASSWORD)
        with log.open("wb") as out:
            options = {"cwd": folder, "stdout": out, "stderr": out}
            if os.getuid() == 0:  # PostgreSQL refuses to run as root.
                options["user"] = "nobody"
                for path in folder, Path(folder, "password"):
                    shutil.chown(path, "nobody")
            making = [_programs() / "initdb", "data", "--username=txstorm", "--pwfile=password"]
            making += ["--auth=md5", "--encoding=UTF8", "--no-locale", "--no-sync"]
            assert subprocess.run(making, **options).returncode == 0, log.read_text()
            # With no fsync, a commit still outlives every process. Only the machine must stay up.
            serving = [_programs() / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(port)]
            server = subprocess.Popen([*serving, "-k", "", "-F"], **options)
        try:
            until(lambda: server.poll() is not None or "ready to accept" in log.read_text())
            assert server.poll() is None, log.read_text()
            yield f"postgresql+psycopg://txstorm:{PASSWORD}@127.0.0.1:{port}/postgres"
        finally:
            server.send_signal(signal.SIGQUIT)
            server.wait()
