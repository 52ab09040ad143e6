"""What a worker counts, and the errors that it reports."""
