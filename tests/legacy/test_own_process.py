"""Each task finds what it would in a process of its own, whatever its neighbours have done.

All the bolts below share one worker. Each has a list of what it must log, and the same lists are
checked against streamparse's own runner.
"""

import gzip
import json
import re
import signal
import subprocess
import sys
import textwrap
from typing import NamedTuple

import pytest

MODULE = """
import asyncio, atexit, decimal, gzip, logging, logging.config, os, signal, sqlite3, threading
from streamparse import Bolt
{top}
class Step(Bolt):
    def initialize(self, conf, context):
        {initialize}
    def process(self, tup):
        {process}
"""
SPOUT = """
from streamparse import Spout
class Once(Spout):
    outputs = ["n"]
    def activate(self):
        self.emit([1], tup_id=1)
    def next_tuple(self):
        pass
    def ack(self, tup_id):
        print("acked")
"""
TOPOLOGY = """
import importlib
from spouts import Once
from streamparse import Grouping, Topology
once = Once.spec(name="once")
specs = {{
    name: importlib.import_module(name).Step.spec(inputs={{once: Grouping.ALL}}, par=2)
    for name in {names}
}}
Job = type(Topology)("Job", (Topology,), {{"once": once, **specs}})
"""
TO_FILE = (
    "{'version': 1, 'root': {'level': 'INFO', 'handlers': ['file']}, "
    "'handlers': {'file': {'class': 'logging.FileHandler', 'filename': __name__ + '.out'}}}"
)
EVERY_WAY = """
self.log("log")
self.logger.info("own")
logging.getLogger("shop").info("shop info")
logging.getLogger("shop").warning("shop warning")
logging.getLogger("asyncio").warning("library")
"""
USUAL = ["log", "own", "shop warning", "library"]


class Case(NamedTuple):
    logged: list[str]
    process: str = EVERY_WAY
    top: str = ""
    initialize: str = "pass"
    written: tuple[str, ...] = ()
    """The lines that each task leaves in NAME.out, or in a NAME.*.gz of its own."""


CASES = {
    "bystander": Case(USUAL),
    "disables": Case(["log"], top="logging.disable()"),
    "disables_later": Case(["log"], initialize="logging.disable()"),
    "lowers_root": Case(
        ["log", "own", "shop info", "shop warning", "library"],
        initialize="logging.root.setLevel('DEBUG')",
    ),
    "raises_levels": Case(
        ["log", "own"],
        top="logging.getLogger('shop').setLevel('ERROR')",
        initialize="logging.getLogger('asyncio').addFilter(lambda record: False)",
    ),
    "basic_config": Case(
        ["log", "own", "shop info", "shop warning", "library"],
        top="logging.basicConfig(filename=__name__ + '.out', level='INFO', format='%(message)s')",
        written=("own", "shop info", "shop warning", "library"),
    ),
    "basic_config_too_late": Case(USUAL, initialize="logging.basicConfig(level='INFO')"),
    "basic_config_forced": Case(
        ["log"], initialize="logging.basicConfig(filename=os.devnull, force=True)"
    ),
    "dict_config": Case(
        ["log", "own", "shop info", "shop warning"],
        top=f"logging.config.dictConfig({TO_FILE})",
        written=("own", "shop info", "shop warning"),
    ),
    "dict_config_later": Case(
        ["log"],
        initialize=f"logging.config.dictConfig({TO_FILE})",
        written=("shop info", "shop warning"),
    ),
    "buffers_lines": Case(
        USUAL,
        initialize="""
        file = logging.FileHandler(__name__ + ".out")
        logging.getLogger("shop").addHandler(logging.handlers.MemoryHandler(9, target=file))
        """,
        written=("shop warning",),
    ),
    "stamps_records": Case(
        ["stamped own"],
        "self.logger.info('own')",
        initialize="""
        usual = logging.getLogRecordFactory()
        def stamp(*arguments):
            record = usual(*arguments)
            record.msg = "stamped " + record.msg
            return record
        logging.setLogRecordFactory(stamp)
        """,
    ),
    "logs_on_a_thread": Case(
        ["from a thread"],
        """
        thread = threading.Thread(target=logging.info, args=["from a thread"])
        thread.start()
        thread.join()
        """,
        top="logging.root.setLevel('INFO')",
    ),
    "prepares_on_import": Case(
        ["2.67 True 1 set"],
        """
        cents = decimal.Decimal("2.665").quantize(decimal.Decimal("0.01"))
        self.log(f"{cents} {FOUND} {DB.execute('select 1').fetchone()[0]} {LOCAL.value}")
        """,
        top="""
        decimal.getcontext().rounding = decimal.ROUND_HALF_UP
        FOUND = os.path.exists("bystander.py")
        DB = sqlite3.connect(":memory:")
        LOCAL = threading.local()
        LOCAL.value = "set"
        """,
    ),
    "uses_the_loop": Case(
        ["slept"],
        "self.log(asyncio.get_event_loop().run_until_complete(asyncio.sleep(0, LOOP_WORD)))",
        top="LOOP_WORD = 'slept'; asyncio.set_event_loop_policy(asyncio.DefaultEventLoopPolicy())",
        initialize="asyncio.get_event_loop().add_signal_handler(signal.SIGUSR2, print)",
    ),
    "uses_a_pool": Case(
        ["[4]"],
        """
        with ProcessPoolExecutor(1, initializer=signal.signal, initargs=ALARM) as pool:
            self.log(list(pool.map(square, [2])))
        """,
        top="""
        from concurrent.futures import ProcessPoolExecutor
        ALARM = signal.SIGALRM, signal.SIG_IGN
        def square(n):
            return n * n
        """,
    ),
    "leaves_a_file_open": Case(
        [],
        "OUT.write('row\\n')",
        top="OUT = gzip.open(f'{__name__}.{os.urandom(8).hex()}.gz', 'wt')",
        written=("row",),
    ),
    "keeps_a_file_open": Case(
        [],
        "self.out.write('row\\n')",
        initialize="self.out = gzip.open(f'{__name__}.{os.urandom(8).hex()}.gz', 'wt')",
        written=("row",),
    ),
    "saves_at_exit": Case(
        [],
        "DB.execute('create table seen (n)')",
        top="""
        DB = sqlite3.connect(":memory:")
        @atexit.register
        def save():
            with open(__file__.removesuffix("py") + "out", "a") as file:
                print(*DB.execute("select count(*) from sqlite_master").fetchone(), file=file)
        """,
        written=("1",),
    ),
}
# streamparse itself loses this file, since it ends with `os._exit` if there are other threads.
ONLY_OURS = "leaves_a_file_and_a_thread"
CASES[ONLY_OURS] = CASES["leaves_a_file_open"]._replace(
    initialize="threading.Thread(target=threading.Event().wait, daemon=True).start()"
)
if sys.version_info >= (3, 14):
    del CASES["uses_the_loop"]


@pytest.fixture
def source(shell, tmp_path):
    (tmp_path / "topologies").mkdir()
    (tmp_path / "src").mkdir()
    shell.write("topologies/job.py", TOPOLOGY.format(names=list(CASES)))
    shell.write("src/spouts.py", SPOUT)
    for name, case in CASES.items():
        bodies = {
            method: textwrap.indent(textwrap.dedent(getattr(case, method)), " " * 8).strip()
            for method in ("initialize", "process")
        }
        shell.write(f"src/{name}.py", MODULE.format(top=textwrap.dedent(case.top), **bodies))
    return tmp_path / "src"


def written(source, name):
    file = source / f"{name}.out"
    data = file.read_bytes() if file.exists() else b""
    for packed in source.glob(f"{name}.*.gz"):  # A flush is not enough: only closing completes one.
        data += gzip.decompress(packed.read_bytes())
    return sorted(data.decode().splitlines())


def test_in_a_shared_worker(shell, source):
    run = shell.start("txstorm", "run", "topologies/job.py")
    run.expect("acked\n")
    run.popen.send_signal(signal.SIGINT)
    assert run.wait().status == 130, run.err
    logged = {name: {} for name in CASES}
    for name, task, text in re.findall(r"topology\.(\w+)\.(\d+)#\w+\] (?:\w+: )?(.*)", run.err):
        logged[name].setdefault(task, []).append(text)
    assert {name: (list(logged[name].values()), written(source, name)) for name in CASES} == {
        name: ([case.logged] * 2 if case.logged else [], sorted(case.written * 2))
        for name, case in CASES.items()
    }


@pytest.mark.large
@pytest.mark.parametrize("name", [name for name in CASES if name != ONLY_OURS])
def test_under_streamparse(source, name):
    handshake = {
        "pidDir": ".",
        "conf": {"pystorm.log.format": "%(message)s"},
        "context": {"taskid": 1, "componentid": name},
    }
    tup = {"id": "1", "comp": "once", "stream": "default", "task": 2, "tuple": [1]}
    output = subprocess.run(
        [sys.executable, "-m", "streamparse.run", f"{name}.Step"],
        input="".join(f"{json.dumps(message)}\nend\n" for message in (handshake, tup)),
        cwd=source,
        stdout=subprocess.PIPE,
        text=True,
        check=False,
    ).stdout
    messages = [json.loads(text) for text in output.split("\nend\n")[:-1]]
    assert {"command": "ack", "id": "1"} in messages
    logged = [message["msg"] for message in messages if message.get("command") == "log"]
    lines = [
        [line for line in lines if not re.search("^pystorm |Storm process went away", line)]
        for lines in (logged, written(source, name))
    ]
    assert lines == [CASES[name].logged, sorted(CASES[name].written)]
