"""The sizes of a problem's arrays on the GPU, and of its launches."""

import math
from dataclasses import dataclass

from fdkcli.backends.base import Room
from fdkcli.backends.cuda.footprint import Tile
from fdkcli.backends.cuda.general import COLUMN_RUN, PLAIN_BLOCK
from fdkcli.backends.cuda.ramp import GROUP
from fdkcli.problem import Problem

EDGE_FLOATS = 6


@dataclass(frozen=True, eq=False)
class Layout:
    problem: Problem
    kernel: str
    tile: Tile | None

    @property
    def run(self) -> int:
        """Slices in a block."""
        return self.tile.run if self.tile else PLAIN_BLOCK[2] if self.kernel == "plain" else COLUMN_RUN

    @property
    def border(self) -> tuple[int, int]:
        """Rows and columns of zeros on each side of a filtered view."""
        return (self.tile.height + 1, self.tile.width) if self.tile else (2, 4)

    @property
    def launch_updates(self) -> int:
        """A desktop GPU ends a launch after about 2 s. These take under 1 s on the slowest cards."""
        return 2**35 if self.tile else 2**33 if self.kernel == "texture" else 2**32

    def padded_shape(self, rows: int) -> tuple[int, int]:
        columns = len(self.problem.filtered_columns)
        return rows + 2 * self.border[0], columns + -columns % 4 + 2 * self.border[1]

    def most_views(self) -> int:
        """In a batch: its pixels are indexed with 32 bits, and one layer of blocks must fit in a launch."""
        by_index = (2**31 - 1) // math.prod(self.padded_shape(self.problem.detector.rows + 3))
        by_time = self.launch_updates // (self.run * math.prod(self.problem.grid.shape[1:]))
        return max(min(by_index, by_time) // GROUP * GROUP, GROUP)

    def part(self, room: Room) -> int:
        """Views that are weighted and filtered together."""
        return min(4 * room.chunk if room.batch > 32 else room.chunk, room.batch)

    def stored_size(self, room: Room, views: int) -> int:
        return views * room.stored_rows * self.problem.stored_columns

    def float_sizes(self, room: Room) -> dict[str, int]:
        rows = self.part(room) * room.rows
        image = max(self.stored_size(room, self.part(room)), rows * self.problem.detector.columns)
        return {
            "one": image,
            "other": image,
            "edges": rows * EDGE_FLOATS,
            "rays": self.part(room) * self.problem.line_length,
            "lines": rows * self.problem.line_length,
            "filtered": room.batch * math.prod(self.padded_shape(room.rows)),
        }

    def device_bytes(self, room: Room) -> int:
        problem, sizes = self.problem, self.float_sizes(room)
        floats = sum(sizes.values()) + sizes["filtered"] * (self.kernel == "texture")
        floats += (room.slots * room.slices + 2) * math.prod(problem.grid.shape[1:])
        floats += 3 * problem.calibration.dark.size + 32 * problem.view_count
        return 4 * floats + 2 * self.stored_size(room, room.batch) * problem.dtype.itemsize
