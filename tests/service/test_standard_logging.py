"""A topology's own `logging` settings and prometheus_client metrics."""

import sys

import pytest

from support.processes import free_ports, until

LOG = """
for name in "topology.talk.2", "mine":
    for level in "debug", "info", "warning":
        getattr(logging.getLogger(name), level)(f"{name.partition('.')[0]} {level}")
"""
# The process's logging, as a worker has it, with no worker: one start tries many settings.
PROCESS = """
import logging, logging.config, os, sys
from twisted.logger import globalLogBeginner
from txstorm.service.log_setup import launched_observer
from txstorm.service.process import standard_logging

sys.stderr = sys.stdout
standard_logging.install()
globalLogBeginner.beginLoggingTo([launched_observer()], redirectStandardIO=False)
for setting in sys.argv[2:]:
    if os.fork() == 0:
        exec(setting + sys.argv[1])
        print("end", flush=True)
        os._exit(0)
    os.wait()
"""
OWN = "format='own %(message)s'"
HANDLER = "'handlers': {'h': {'class': 'logging.StreamHandler', 'level': 'INFO'}}"
USUAL = "[] topology info", "[] topology warning", "[] mine warning"
SETTINGS = {
    "": USUAL,
    "logging.info('unheard')": USUAL,
    "logging.getLogger('mine').addHandler(logging.NullHandler())": USUAL,
    "logging.getLogger('mine').propagate = False": USUAL,
    "logging.config.dictConfig({'version': 1, 'root': {'handlers': []}})": USUAL,
    "logging.getLogger('mine').setLevel('INFO')": (*USUAL[:2], "[] mine info", USUAL[2]),
    "logging.getLogger('topology').setLevel('DEBUG')": ("[] topology debug", *USUAL),
    "logging.getLogger().setLevel('WARNING')": USUAL[1:],
    f"logging.basicConfig({OWN})": (
        "own topology info",
        "own topology warning",
        "own mine warning",
    ),
    f"logging.basicConfig({OWN}, level='ERROR')": (),
    "logging.getLogger('mine').addHandler(logging.StreamHandler())": (*USUAL[:2], "mine warning"),
    f"logging.config.dictConfig({{'version': 1, {HANDLER}, 'loggers': {{'topology': "
    "{'level': 'INFO'}}, 'root': {'level': 'ERROR', 'handlers': ['h']}})": (
        "topology info",
        "topology warning",
    ),
}


def test_each_setting_is_honoured_and_each_line_shows_once(shell):
    run = shell.run(sys.executable, "-c", PROCESS, LOG, *SETTINGS)
    shown = [
        tuple(f"[]{line.partition(']')[2]}" if "]" in line else line for line in part.splitlines())
        for part in run.out.split("end\n")[:-1]
    ]
    assert dict(zip(SETTINGS, shown, strict=True)) == SETTINGS


JOB = """
import logging, urllib.request
from prometheus_client import Counter, Gauge

ROWS, BROKEN = Counter("etl_rows", "Rows read"), Gauge("broken", "Raises")
{at_import}

class Talk(Spout):
    def initialize(self, conf, context):
        self.url = f"http://127.0.0.1:{{conf['txstorm.watch.port']}}/metrics"
        {in_initialize}
    def scrape(self):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({{}}))
        page = opener.open(self.url).read().decode()
        print("etl_rows_total 3.0" in page, "txstorm_worker_phase" in page)
    def next_tuple(self):
        self.logger.debug("a debug line")
        self.logger.info("an info line")
        ROWS.inc(3)
        self.scrape()
        BROKEN.set_function(lambda: 1 / 0)
        self.scrape()
        self.finish()

class Job(Topology):
    config = {{"txstorm.watch.port": {port}}}
    talk = Talk.spec()
"""
CONFIGURE = "logging.basicConfig(level=logging.DEBUG, format='MINE %(message)s')"


def write_job(shell, place):
    places = {"at_import": "", "in_initialize": "", place: CONFIGURE}
    return shell.topology(JOB.format(port=free_ports(1)[0], **places))


@pytest.mark.parametrize(
    "place", ["at_import", pytest.param("in_initialize", marks=pytest.mark.large)]
)
def test_a_run_has_the_topologys_metrics_and_logging(shell, place):
    run = shell.run("txstorm", "run", write_job(shell, place))
    assert (run.status, run.out) == (0, "True True\nFalse True\n")
    assert "a collector raised" in run.err
    lines = [line for line in run.err.splitlines() if line.endswith(" line")]
    assert lines == ["MINE a debug line", "MINE an info line"]


@pytest.mark.large
def test_a_daemon_logs_what_a_handler_writes_to_standard_error(shell):
    job, (port,), log = write_job(shell, "at_import"), free_ports(1), shell.folder / "twistd.log"
    shell.assign(job, [port])
    shell.run("twistd", "storm-worker", "-t", job, "-a", "assignment.yaml", "-p", port)
    until(lambda: "Server Shut Down" in log.read_text())
    assert log.read_text().count("MINE an info line") == log.read_text().count("an info line") == 1
