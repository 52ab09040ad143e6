"""What a Supervisor starts in each slot, as `resources/boot.py`, with a JVM worker's command line.

The node may have the wrong Python, or be unable to import the packages in the topology's jar, and
Storm's UI must then say so. So this script runs on Python 3.6, with only the standard library.
Once the packages import, it hands over to launch.py. No module imports this one.
"""

import gc
import json
import os
import shutil
import site
import socket
import subprocess
import sys
import time
import traceback
from importlib import import_module
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

_THIS_PYTHON = f"{sys.version_info[0]}.{sys.version_info[1]}"


def _load_slot_module() -> Any:
    """The jar has a copy of cluster/storm/slot.py beside this file, as txstorm may not import."""
    module = ModuleType("txstorm_slot")
    SourceFileLoader(module.__name__, str(Path(__file__).with_name("slot.py"))).exec_module(module)
    return module


def _save_node_settings(file: Path, packages: Path) -> None:
    """If this fails, the script says why, and Nimbus's settings stand in."""
    if not file.exists():  # This script may start itself again.
        script = packages / "txstorm" / "cluster" / "storm" / "node_settings.py"
        command = [sys.executable, "-S", str(script), str(packages), *sys.argv[1:]]
        file.write_bytes(subprocess.run(command, stdout=subprocess.PIPE).stdout or b"{}")


def _switch_python(release: str) -> None:
    """Start again in that release, if this is another and the node has it."""
    other = shutil.which(f"python{release}")
    if release == _THIS_PYTHON or not other or "TXSTORM_SWITCHED_PYTHON" in os.environ:
        return
    # It may not run: pyenv has a shim on the PATH for each release, even one that is not chosen.
    if subprocess.run(["/bin/sh", "-c", '"$0" -S -c ""', other]).returncode == 0:
        os.execve(other, [other, "-S", *sys.argv], dict(os.environ, TXSTORM_SWITCHED_PYTHON="1"))


def _require_python(release: str) -> None:
    if release == _THIS_PYTHON:
        return
    sys.exit(
        f"the topology was packed for Python {release}, but {sys.executable} on "
        f"{socket.gethostname()} is Python {_THIS_PYTHON}: put python{release} on the "
        f"Supervisor's PATH, or submit from Python {_THIS_PYTHON} if that is 3.11 or later"
    )


def _import_packages(slot: Any) -> "tuple[Any, Any]":
    """Python was started with -S, because Debian's pyOpenSSL, for one, breaks Twisted."""
    if sys.flags.no_site and (Path(sys.executable).parent.parent / "pyvenv.cfg").exists():
        # A virtual environment's packages are meant, and multiprocessing would pass -S on.
        os.execv(sys.executable, [sys.executable, *sys.argv])
    site.setquit()
    packages = str(slot.path("resources", "site-packages"))
    sys.path[0] = packages
    site.addsitedir(packages)
    gc.disable()  # Imports make little garbage. The worker or idle slot turns it on again.
    try:
        return import_module("txstorm.service.launch"), import_module("txstorm.service.twistd")
    except Exception:
        sys.exit(
            f"the packages that came with the topology do not import in {sys.executable} on "
            f"{socket.gethostname()}: submit from a machine with the nodes' platform\n"
            + traceback.format_exc()
        )


def main() -> None:
    topology_id, node, supervisor_port, port, _ = sys.argv[-5:]
    slots = _load_slot_module()
    slot = slots.Slot(os.getcwd(), topology_id, node, int(supervisor_port), int(port))
    slot.record_pid()
    manifest = json.loads(slot.path("resources", "manifest.json").read_bytes())
    _switch_python(manifest["python"])
    _save_node_settings(slot.path(slots.NODE_SETTINGS), slot.path("resources", "site-packages"))
    # The Supervisor notices no exit before the first beat. But a beat ends the time allowed for
    # starting, which a slot that becomes a JVM needs.
    if not manifest["java_tasks"]:
        slot.beat_for_start()
    try:
        _require_python(manifest["python"])
        launch, twistd = _import_packages(slot)
        java_command = sys.argv[sys.argv.index("org.apache.storm.LogWriter") + 1 :]
        arguments = launch.launch(slot, java_command)
    except (Exception, SystemExit) as error:
        text = str(error) if isinstance(error, SystemExit) else traceback.format_exc()
        slot.beat()
        slot.capture_output()
        print(f"{time.strftime('%Y-%m-%dT%H:%M:%S%z')} txstorm: {text}", file=sys.stderr)
        component = next(iter(manifest["python_tasks"] or manifest["java_tasks"]))
        slots.report_error(slot, component, text)
        sys.exit(1)
    if arguments:
        twistd.run(arguments)  # The worker reports its own errors.


if __name__ == "__main__":
    main()
