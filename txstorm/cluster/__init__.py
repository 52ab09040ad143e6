"""Where assignments come from and reports go: a file, and a launcher for one machine."""
