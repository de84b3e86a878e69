"""Takes computed slabs into an output folder, and into its journal."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from fdkcli.arrays import Array, Floats
from fdkcli.errors import ResourceError
from fdkcli.io.volumes.values import Encoding
from fdkcli.io.volumes.writer import Writer
from fdkcli.run.journal import Journal
from fdkcli.run.planner import cut, without
from fdkcli.run.sample import SCATTERED, Sample, Sampling
from fdkcli.run.syncer import Syncer
from fdkcli.system.files import sync_file


@dataclass(frozen=True)
class FolderSink:
    """The `Sink` of an `OutputFolder`, which makes it.

    As made, it waits for the disk at each slab, and can be pickled. A cluster's workers use it so, since a lost
    machine takes its cache along. A run on this machine uses `syncing_behind`.
    """

    writer: Writer
    partial: Path
    journal: Journal
    claim: Path  # exists only while this run owns the folder
    slices: range  # that this sink is to get
    syncer: Syncer | None = None
    _blocks: dict[int, dict[str, Any]] = field(default_factory=dict)

    @contextmanager
    def syncing_behind(self, wait: bool, check: Callable[[], None] = lambda: None) -> Iterator[Self]:
        """What is not synced by the end is left to the system, unless `wait` is set or the block fails."""
        syncer = Syncer(self.writer, self.partial, self.journal, check)
        try:
            yield replace(self, syncer=syncer)
            if wait:
                syncer.wait()
        except BaseException:
            syncer.wait()  # so that --resume finds every slab that was written
            raise
        finally:
            syncer.abandon()
        syncer.raise_failure()

    def for_worker(self, slices: range) -> Self:
        return replace(self, slices=slices, syncer=None)

    @property
    def granule(self) -> int:
        return self.writer.granule

    @property
    def encoding(self) -> Encoding:
        return self.writer.encoding

    @property
    def buffer_bytes(self) -> int:
        return self.writer.buffer_bytes

    @cached_property
    def _sampling(self) -> Sampling:
        return Sampling(self.writer.grid.shape)

    def home_of(self, slices: range) -> None:
        return None

    def write(self, first_slice: int, stored: Array, clipped: int) -> None:
        if not self.claim.exists():  # a cluster's worker can outlive the command that started it
            raise ResourceError(f"{self.partial.parent} was removed, or taken by another run. Start again.")
        if self.syncer:
            self.syncer.raise_failure()
        self.writer.store(self.partial, first_slice, stored)
        nz, ny, nx = self.writer.grid.shape
        middle = nz // 2 - first_slice
        self._blocks[first_slice] = {
            "clipped": np.array([clipped]),
            "axial": (stored[middle : middle + 1] if middle >= 0 else stored[:0]).copy(),
            "coronal": stored[:, ny // 2].copy(),
            "sagittal": stored[:, :, nx // 2].copy(),
            **self._sampling.take(first_slice, stored),
        }

    def commit(self, slices: range, tally: Array) -> None:
        blocks = [self._blocks.pop(first) for first in slices if first in self._blocks]
        notes = {name: _end_to_end([each[name] for each in blocks]) for name in blocks[0]} | {"tally": tally}
        notes |= {name: self.encoding.decode(notes[name]) for name in ("axial", "coronal", "sagittal")}
        if self.syncer:
            self.syncer.add(slices, notes)
        else:
            self.writer.sync(self.partial, slices)
            sync_file(self.journal.job_path)
            self.journal.add(slices, notes)

    def missing(self) -> list[range]:
        self._blocks.clear()
        return without(self.slices, self._slabs())

    def _slabs(self) -> set[range]:
        return {*(self.syncer.waiting() if self.syncer else ()), *self.journal.slabs()}

    def check_journal(self) -> None:
        """Forget the slabs whose data may have gone since. At least one is left to do."""
        for slices in self.journal.slabs():
            notes = self.journal.notes(slices)
            if not (notes and notes["synced"] and self.writer.holds(self.partial, slices)):
                self.journal.forget(slices)
        if not self.missing():  # the report needs a device and its times
            self.journal.forget(self.journal.slabs()[-1])

    def summary(self) -> "Written":
        nz, ny, nx = self.writer.grid.shape
        axial, coronal, sagittal = (np.zeros(shape, np.float32) for shape in ((ny, nx), (nz, nx), (nz, ny)))
        tallies, clipped, slabs = [], 0, self._slabs()
        samples: list[Sample] = []
        at_hand = self.syncer.notes if self.syncer else {}
        if without(range(nz), slabs):
            raise ResourceError(f"{self.journal.folder} lost some of its files during the run. Finish with --resume.")
        for slices in sorted(slabs, key=lambda slices: slices.start):
            notes = at_hand.get(slices) or self.journal.notes(slices) or {}
            coronal[slices], sagittal[slices] = notes["coronal"], notes["sagittal"]
            axial = next(iter(notes["axial"]), axial)
            tallies.append(notes["tally"])
            clipped += int(notes["clipped"].sum())
            samples += [notes] if SCATTERED in notes else self._samples_from_disk(slices)
        return Written(axial, coronal, sagittal, samples, tallies, clipped)

    def _samples_from_disk(self, slices: range) -> Iterator[Sample]:
        """For a slab that 0.1.0 wrote, whose journal has none."""
        writer = self.writer
        for part in cut([slices], writer.granule):
            block = np.empty((len(part), *writer.grid.shape[1:]), self.encoding.dtype)
            writer.read(writer.staged(self.partial), part.start, block)
            yield self._sampling.take(part.start, block)


def _end_to_end(parts: list[Array]) -> Array:
    """As `np.concatenate`, which hands the interpreter over for each part: thousands of times a slab."""
    data = bytearray().join(np.ascontiguousarray(part).data for part in parts if part.size)
    return np.frombuffer(data, parts[0].dtype).reshape(sum(map(len, parts)), *parts[0].shape[1:])


@dataclass(frozen=True)
class Written:
    """What the report keeps of a finished volume: its three middle cuts in 1/mm, samples, and what was counted."""

    axial: Floats
    coronal: Floats
    sagittal: Floats
    samples: list[Sample]  # of its slabs, from the top
    tallies: list[Array]
    clipped: int
