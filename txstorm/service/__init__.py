"""A worker as a process: the `twistd storm-worker` service, and the ways that it is started."""
