"""`txstorm sandbox`."""

import shutil

from txstorm.cli.cluster.manage import say
from txstorm.cli.cluster.options import Sandbox
from txstorm.cluster.outcome import SUCCESS
from txstorm.cluster.sandbox import release
from txstorm.cluster.sandbox.outside import run_sandbox
from txstorm.cluster.sandbox.plan import RESOURCE_AWARE
from txstorm.errors import ClusterError


def sandbox(options: Sandbox) -> int:
    settings = (RESOURCE_AWARE if options["resource-aware"] else {}) | options.read_conf()
    if not shutil.which(options["command"][0]):
        raise ClusterError(f"there is no command {options['command'][0]!r}")
    home = options["storm"].absolute() if options["storm"] else release.cached_release()
    must_fetch = not options["storm"] and not home.exists()
    release.check_tools(with_maven=must_fetch)
    if options["ui"] and not release.has_ui(home):
        raise ClusterError(
            "the sandbox does not fetch Storm's UI: unpack a release of Storm 2.8, "
            "and name its folder with --storm"
        )
    if must_fetch:
        say(f"fetching Storm's jars into {home}")
        release.fetch_release(home)
    release.check_release(home)
    if options["fetch"]:
        return SUCCESS
    return run_sandbox(options["command"], home, settings, options["ui"], options["logs"])
