"""The formats that only txstorm's own workers speak."""
