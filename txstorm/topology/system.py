"""The components and streams that Storm adds to every topology. They shift its numbering."""

ACKER = "__acker"
EVENT_LOGGER = "__eventlogger"
SYSTEM = "__system"
SYSTEM_TASK = -1

ACK_INIT = "__ack_init"
ACK = "__ack_ack"
FAIL = "__ack_fail"
RESET_TIMEOUT = "__ack_reset_timeout"
TICK = "__tick"
FEEDBACK = "__feedback"

Streams = dict[str, tuple[str, ...]]

COMMON_STREAMS: Streams = {"__metrics": ("task-info", "data-points"), "__system": ("event",)}
SPOUT_STREAMS: Streams = {ACK_INIT: ("id", "init-val", "spout-task")}
BOLT_STREAMS: Streams = {ACK: ("id", "ack-val"), FAIL: ("id",), RESET_TIMEOUT: ("id",)}
SYSTEM_STREAMS: Streams = {"__flush": (), "__metrics_tick": ("interval",), TICK: ("rate_secs",)}
EVENT_LOG_STREAMS: Streams = {"__eventlog": ("component-id", "message-id", "ts", "values")}
FEEDBACK_STREAMS: Streams = {FEEDBACK: ("task-info", "feedback")}
FEEDBACK_TICK_STREAMS: Streams = {"__feedback_tick": ("interval",)}


def ack_streams(release: tuple[int, ...]) -> tuple[Streams, Streams]:
    """The acking streams of a bolt and of an acker, in that release of Storm."""
    names = [ACK, FAIL, RESET_TIMEOUT] if release >= (1,) else [ACK, FAIL]
    verdict = ("id", "time-delta-ms") if release >= (1, 0, 3) else ("id",)
    return {name: BOLT_STREAMS[name] for name in names}, dict.fromkeys(names, verdict)
