"""Bytes in, values out. Nothing here does I/O."""
