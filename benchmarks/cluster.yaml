# The benchmarks' cluster. A job is frozen between its turns, which must not count as its death.
nimbus.task.launch.secs: 600
nimbus.task.timeout.secs: 600
supervisor.worker.timeout.secs: 600
topology.message.timeout.secs: 600
topology.subprocess.timeout.secs: 600
storm.zookeeper.session.timeout: 60000
supervisor.worker.shutdown.sleep.secs: 1
# Storm's defaults, in place of the sandbox's. Each contender names its own JVM options.
worker.childopts: "-Xmx%HEAP-MEM%m"
task.refresh.poll.secs: 10
executor.metrics.frequency.secs: 60
