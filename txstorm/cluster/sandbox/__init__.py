"""A real Storm cluster on this machine, in namespaces that nothing outside can reach."""
