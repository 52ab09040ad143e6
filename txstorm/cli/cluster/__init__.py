"""The commands that drive a Storm cluster."""
