"""Holding rows until a whole source is read: in memory at first, then in temporary files."""

from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock

from funding_bt.scratch import Ref, ScratchStore, Value

MOST_BYTES_IN_MEMORY = 256 << 20


class Spool(ExitStack):
    """A context that keeps values for later. Its files are deleted when it ends."""

    def __init__(self, most_bytes: int | None = None) -> None:
        super().__init__()
        self._room = MOST_BYTES_IN_MEMORY if most_bytes is None else most_bytes
        self._scratch = ScratchStore()
        self._lock = Lock()

    def put(self, value: Value, size: int) -> Ref[Value]:
        """Keep a value that takes `size` bytes."""
        with self._lock:
            self._room -= size
            if self._room < 0 and self._scratch.folder is None:
                folder = self.enter_context(TemporaryDirectory(prefix="funding-bt-"))
                self._scratch = ScratchStore(Path(folder))
        return self._scratch.put(value)
