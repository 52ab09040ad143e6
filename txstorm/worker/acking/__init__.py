"""Tracks each spout tuple until its whole tree is processed."""
