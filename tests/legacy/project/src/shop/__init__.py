"""A small streamparse project."""
