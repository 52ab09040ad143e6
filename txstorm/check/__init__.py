"""What `txstorm check` adds to laying a topology out: finding slips, and drawing."""
