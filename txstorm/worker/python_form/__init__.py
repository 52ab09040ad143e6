"""How workers talk when all of them are ours: credits, numbered runs and the end of input."""
