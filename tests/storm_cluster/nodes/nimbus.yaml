# As when ZooKeeper shares Nimbus's host. The workers must go by their own node's name for it.
storm.zookeeper.servers: [localhost]
