"""What `txstorm check` adds to laying a topology out: lint, and drawing."""
