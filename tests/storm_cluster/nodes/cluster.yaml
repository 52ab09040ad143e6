# Over ../cluster.yaml. Nimbus gives up on a silent worker sooner than by default.
nimbus.task.timeout.secs: 20
nimbus.task.launch.secs: 40
supervisor.slots.ports: [6700, 6701, 6702]
supervisor.worker.shutdown.sleep.secs: 5
# Or a node that one test cuts off would get no work in the next.
blacklist.scheduler.tolerance.count: 1000
