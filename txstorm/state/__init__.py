"""Where checkpoints are kept, and in what form. Every call here may block."""
