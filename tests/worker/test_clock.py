"""The clock that stands still for a debugger."""

from types import SimpleNamespace

from txstorm.worker import clock


def test_no_time_passes_in_a_pause(monkeypatch):
    real = SimpleNamespace(monotonic=lambda: seconds)
    monkeypatch.setattr(clock, "time", real)
    monkeypatch.setattr(clock, "_pauses", clock._pauses)
    readings, seconds = [], 100
    for _ in range(2):
        with clock.paused():
            seconds += 50
            readings.append((clock.now(), clock.is_paused()))
        seconds += 1
        readings.append((clock.now(), clock.is_paused()))
    assert readings == [(100, True), (101, False), (101, True), (102, False)]
