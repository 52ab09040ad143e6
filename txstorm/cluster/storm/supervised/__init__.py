"""What runs on a cluster's node, in a slot of a Storm Supervisor."""
