"""What the commands draw: tables, the progress line and `top`'s screen. No worker imports it."""
