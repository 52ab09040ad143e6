"""The transports that come with txstorm. Each exports a `Context`."""
