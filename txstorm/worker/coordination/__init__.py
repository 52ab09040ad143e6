"""Keeps a topology's workers in step, from their start to their end."""
