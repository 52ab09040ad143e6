"""What runs where the user is: submitting a topology to Nimbus, and managing it."""
