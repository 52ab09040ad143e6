"""Files of lines, JSON lines or CSV, in and out. docs/guide/files.md is the manual."""

from txstorm.connectors.files.sink import FileSink
from txstorm.connectors.files.source import FileSource

__all__ = ["FileSink", "FileSource"]
