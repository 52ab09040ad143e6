# The test cluster's settings: short enough to wait out, long enough for a busy machine.
storm.zookeeper.session.timeout: 8000
storm.zookeeper.connection.timeout: 6000
supervisor.heartbeat.frequency.secs: 2
supervisor.localizer.cleanup.interval.ms: 5000
supervisor.localizer.cache.target.size.mb: 1
