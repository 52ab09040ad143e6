"""What each kind of task puts in a checkpoint. Only a topology that has them imports this."""
