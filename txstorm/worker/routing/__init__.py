"""Chooses the tasks that get each tuple, and puts it in the channel to each."""
