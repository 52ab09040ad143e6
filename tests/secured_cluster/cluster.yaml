nimbus.credential.renewers.freq.secs: 2
supervisor.heartbeat.frequency.secs: 2
# A new JVM's first TLS or Kerberos handshake is slow on a busy machine.
storm.zookeeper.session.timeout: 60000
storm.zookeeper.connection.timeout: 60000
supervisor.worker.timeout.secs: 90
