"""The same job on Pathway, with no Python for any record. With no licence key it sends nothing."""

import sys
from pathlib import Path

import pathway as pw


class Event(pw.Schema):
    user: str
    ts: int
    amount: int


pw.set_license_key(None)
pw.set_monitoring_config(server_endpoint=None)
events = pw.io.jsonlines.read(
    "input", schema=Event, mode="static", name="in", autocommit_duration_ms=1000
)
total = pw.reducers.sum(pw.this.amount)
if sys.argv[1] == "groupby":  # The minute is a plain key, so its state is never freed.
    minutes = events.with_columns(start=pw.this.ts // 60_000 * 60_000)
    rows = minutes.groupby(pw.this.user, pw.this.start).reduce(
        pw.this.user, pw.this.start, total=total
    )
else:
    windows = events.windowby(
        pw.this.ts, window=pw.temporal.tumbling(duration=60_000), instance=pw.this.user
    )
    rows = windows.reduce(user=pw.this._pw_instance, start=pw.this._pw_window_start, total=total)
Path("out").mkdir()
pw.io.csv.write(rows, "out/rows.csv")
store = pw.persistence.Backend.filesystem("db")
persistence = pw.persistence.Config(store, snapshot_interval_ms=1000)
pw.run(monitoring_level=pw.MonitoringLevel.NONE, persistence_config=persistence)
