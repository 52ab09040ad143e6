"""What a worker does to the process that it owns. The service itself touches none of this."""
