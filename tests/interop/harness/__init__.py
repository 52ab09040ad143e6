"""What the tests need to put txstorm and a real Storm at the two ends of a link."""
