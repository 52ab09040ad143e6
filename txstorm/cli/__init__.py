"""The `txstorm` command and the `twistd storm-worker` plugin."""
