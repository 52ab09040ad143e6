"""How workers talk when all of them are ours: credits, resumption and the end of input."""
