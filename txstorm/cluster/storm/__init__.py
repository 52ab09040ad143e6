"""Running on a stock Storm cluster."""
