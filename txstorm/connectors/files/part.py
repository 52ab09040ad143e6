"""One of a sink's files, while it is being written."""

import os
import zlib

from txstorm.connectors.files.folder import OutputFolder


class Part:
    """After any method has failed, it may be called again."""

    def __init__(self, folder: OutputFolder, name: str, header: bytes, opened_at: float) -> None:
        self.name, self.opened_at = name, opened_at
        self.buffer = bytearray(header)
        self.size = 0
        """The bytes in the file."""
        self._folder = folder
        self._flushed = 0
        self._is_synced = False
        self._descriptor: int | None = None

    @property
    def text_size(self) -> int:
        """All the bytes that it has been given, before any compression."""
        return self._flushed + len(self.buffer)

    def flush(self) -> None:
        if not self.buffer:
            return
        if self._descriptor is None:
            self._descriptor = self._folder.create(self.name)
        data = bytes(self.buffer)
        if self.name.endswith(".gz"):  # A whole member, so the file is valid up to any flush.
            data = zlib.compress(data, wbits=31)
        done = 0
        while done < len(data):
            done += os.pwrite(self._descriptor, data[done:], self.size + done)
        self.size, self._flushed, self._is_synced = self.size + done, self.text_size, False
        self.buffer.clear()

    def sync(self) -> None:
        self.flush()
        if self._descriptor is not None and not self._is_synced:
            os.fsync(self._descriptor)
            self._is_synced = True

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            os.close(descriptor)
