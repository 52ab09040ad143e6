"""Storm's own protocol between workers, for a topology in which any of them may be a JVM."""
