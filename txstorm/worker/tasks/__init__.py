"""What stands between one instance of a component and the worker."""
