"""Making the namespaces, and waiting for them to end."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec

from txstorm.cluster.sandbox.hosts import Host
from txstorm.cluster.sandbox.plan import Plan
from txstorm.cluster.sandbox.release import search_path
from txstorm.cluster.sandbox.secured import Security, secure
from txstorm.cluster.stop_signals import heeded_stop_signals
from txstorm.errors import ClusterError

# The kernel kills all of a PID namespace when its first process ends. That process dies with
# unshare, and unshare with us, so no daemon or worker outlives even a SIGKILL.
_ISOLATE = [
    *("setpriv", "--pdeathsig", "KILL"),
    *("unshare", "--map-root-user", "--net", "--uts", "--pid", "--mount-proc", "--kill-child"),
]


def run_sandbox(
    command: list[str],
    home: Path,
    hosts: list[Host],
    settings: dict[str, dict[str, Any]],
    ui_port: int | None,
    logs: Path | None,
    secured_by: str | None,
) -> int:
    """Run `command` beside a new cluster, and return its exit status. `settings` is by host."""
    _check_namespaces()
    with ExitStack() as stack:
        folder = stack.enter_context(
            TemporaryDirectory(prefix="txstorm-sandbox-", ignore_cleanup_errors=True)
        )
        ports = [ui_port, ui_port + 1] if ui_port else []
        forwarded = {stack.enter_context(_listen(port)).fileno(): port for port in ports}
        security = secure(secured_by, Path(folder), hosts) if secured_by else Security()
        plan = Plan(command, str(home), folder, hosts, ui_port or 8080, forwarded, security)
        plan.write_files(settings)
        plan.path("plan.json").write_bytes(msgspec.json.encode(plan))
        if logs:
            stack.callback(shutil.copytree, plan.path("logs"), logs, dirs_exist_ok=True)
        inside = subprocess.Popen(
            [*_ISOLATE, sys.executable, "-P", "-m", "txstorm.cluster.sandbox.inside", folder],
            pass_fds=list(forwarded),
            env=os.environ | security.variables | {"PATH": search_path()},
        )
        return _wait(inside)


def _check_namespaces() -> None:
    trial = subprocess.run([*_ISOLATE, "true"], capture_output=True, text=True)
    if trial.returncode:
        raise ClusterError(
            "this machine does not let you make user, network and PID namespaces, and Nimbus is "
            f"not safe to start without them: {trial.stderr.strip()}"
        )


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise ClusterError(
            f"cannot listen on 127.0.0.1:{port}: {os.strerror(error.errno or 0)}. "
            "--ui takes its port and the next"
        ) from None


def _wait(inside: subprocess.Popen[bytes]) -> int:
    received = []

    def end(number: int, frame: object) -> None:
        received.append(number)
        inside.kill()

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # A terminal sends it to the command as well.
    for number in heeded_stop_signals():
        signal.signal(number, end)
    status = inside.wait()
    return 128 + received[0] if received else status
