"""Keeps the workers of a topology that has checkpoints in step. No other topology imports this."""
