"""Workers that follow an assignment file, and the launcher that starts them for `txstorm run`."""
