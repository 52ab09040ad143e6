"""Shows what workers are doing, and says what holds them up. docs/watching.md is the manual."""
