"""Forces written slabs to the disk behind the computation, and only then enters them in the journal."""

import math
import os
import threading
from collections.abc import Callable
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from fdkcli.io.volumes.writer import Writer
from fdkcli.run.journal import Journal
from fdkcli.run.planner import cut
from fdkcli.system.files import sync_file

PIECE_BYTES = 2**26  # synced at a go: a process cannot end in the middle of that


class Syncer:
    """A thread that the run never waits for unless it asks to. `check` may raise to keep a slab out of the journal."""

    def __init__(self, writer: Writer, partial: Path, journal: Journal, check: Callable[[], None]) -> None:
        self._writer, self._partial, self._journal, self._check = writer, partial, journal, check
        self.notes: dict[range, dict[str, Any]] = {}  # of every slab that was added, to spare reading them back
        self._waiting: set[range] = set()
        self._queue: SimpleQueue[range | None] = SimpleQueue()
        self._lock, self._abandoned = threading.Lock(), False
        self._failure: Exception | None = None
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def add(self, slices: range, notes: dict[str, Any]) -> None:
        with self._lock:
            self.notes[slices] = notes
            self._waiting.add(slices)
        self._queue.put(slices)

    def waiting(self) -> list[range]:
        """The slabs that the journal lacks. Ask before the journal, since slabs move from here to it."""
        with self._lock:
            return list(self._waiting)

    def raise_failure(self) -> None:
        """A failed sync can mean that written data was lost."""
        if self._failure:
            raise self._failure

    def wait(self) -> None:
        """Until every slab is in the journal, or one has failed. No more can be added."""
        self._queue.put(None)
        while self._thread.is_alive():
            self._thread.join(0.2)  # on Windows only a timed wait lets Ctrl-C in

    def abandon(self) -> None:
        with self._lock:
            self._abandoned = True
        self._queue.put(None)
        if os.name == "nt":  # where the file that is being synced cannot be renamed
            self.wait()

    def _work(self) -> None:
        writer = self._writer
        thickness = math.ceil(PIECE_BYTES / writer.slice_bytes / writer.granule) * writer.granule
        try:
            for slices in iter(self._queue.get, None):
                for piece in cut([slices], thickness):
                    if self._abandoned:
                        return
                    writer.sync(self._partial, piece)
                self._check()
                sync_file(self._journal.job_path)
                with self._lock:
                    if self._abandoned:
                        return
                    self._journal.add(slices, self.notes[slices])
                    self._waiting.remove(slices)
        except Exception as error:
            if not self._abandoned:  # or else the files have only been moved
                self._failure = error
