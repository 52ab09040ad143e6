"""The same job on Bytewax, at its best settings for a replay."""

import gc
import json
import operator
from datetime import UTC, datetime, timedelta
from pathlib import Path

import bytewax.operators as op
from bytewax.connectors.files import FileSink, FileSource
from bytewax.dataflow import Dataflow
from bytewax.operators.windowing import EventClock, TumblingWindower, fold_window
from bytewax.recovery import RecoveryConfig, init_db_dir
from bytewax.testing import run_main

EPOCH = datetime.fromtimestamp(0, UTC)


def parse(line):
    event = json.loads(line)
    return event["user"], (datetime.fromtimestamp(event["ts"] / 1000, UTC), event["amount"])


def show(result):
    user, (minute, total) = result
    return "all", f"{user},{minute * 60_000},{total}"


gc.disable()
out = Path("out/rows.csv")
out.parent.mkdir()
out.touch()
flow = Dataflow("bench")
events = op.map("parse", op.input("lines", flow, FileSource("input", batch_size=100_000)), parse)
# With its wall clock frozen, it neither moves the watermark nor wakes every key.
clock = EventClock(
    operator.itemgetter(0),
    timedelta(seconds=5),
    now_getter=lambda: EPOCH,
    to_system_utc=lambda _: None,
)
minutes = TumblingWindower(timedelta(seconds=60), EPOCH)
sums = fold_window(
    "sum", events, clock, minutes, int, lambda total, it: total + it[1], operator.add, ordered=False
)
op.output("out", op.map("show", sums.down, show), FileSink(out))
init_db_dir(".", 1)
recovery = RecoveryConfig(".", timedelta(0))
run_main(flow, epoch_interval=timedelta(seconds=1), recovery_config=recovery)
