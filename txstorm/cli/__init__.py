"""The `txstorm` command: a module or a package for each of its subcommands."""
