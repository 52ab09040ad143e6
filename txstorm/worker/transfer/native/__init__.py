"""txstorm's own protocol, for topologies with no JVM worker. `native_peer` is the way in."""
