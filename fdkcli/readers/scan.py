"""Everything that a config's files hold, opened and checked against each other."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from fdkcli.arrays import Array, Floats
from fdkcli.config.schema import Config
from fdkcli.errors import ConfigError, DataError
from fdkcli.geometry.views import Views
from fdkcli.readers.frames import Frames


@dataclass(frozen=True, kw_only=True, eq=False)
class Scan:
    """Images are whole: the crop and the binning come later. `frames` has only the views in use."""

    config: Config
    frames: Frames
    image_count: int  # before `every` and `skip_views`
    table: Floats | None = None  # the angles or vectors from a file, for each image
    flats: Frames | None = None
    flats_after: Frames | None = None
    darks: Frames | None = None
    bad_pixels: Frames | None = None
    files: tuple[Path, ...] = ()  # every input file
    warnings: tuple[str, ...] = ()

    def changed(self, **sections: dict[str, object]) -> Self:
        """The same files under other settings."""
        return replace(self, config=self.config.changed(**sections))

    def cropped(self) -> tuple[range, range]:
        """The rows and columns in use. A crop past the image is cut short here, and refused when the job is made."""
        keys = self.config.input
        rows, columns = (
            range(count)[span[0] : span[1] + 1] if span else range(count)
            for span, count in ((keys.crop_rows, self.frames.rows), (keys.crop_columns, self.frames.columns))
        )
        return rows, columns

    def angles_deg(self) -> Floats:
        """The object's counter-clockwise turn in each view. A direction that is still "auto" counts as "ccw"."""
        angles = self.config.angles
        if self.config.geometry.vectors:
            return -np.degrees(np.unwrap(self.views().source_angle()))
        if self.table is not None:
            turned = self.table[self.frames.images]
        elif angles.range_deg is not None:
            turned = self.frames.images * (angles.range_deg / max(self.image_count - angles.includes_end, 1))
        else:
            turned = self.frames.images * float(angles.step_deg or 0)
        return (angles.start_deg + turned) * (-1 if angles.direction == "cw" else 1)

    def views(self) -> Views:
        rows, columns = self.frames.rows, self.frames.columns
        if self.config.geometry.vectors and self.table is not None:
            return Views.from_vectors(self.table[self.frames.images], rows, columns)
        return self.config.geometry.orbit().views(self.angles_deg(), rows, columns)


def chosen_views(config: Config, available: int) -> tuple[int, Array]:
    """How many images the angles describe, and which of them are used."""
    keys = config.input
    count = keys.count or available
    if count > available:
        raise DataError(f"input.count is {count}, but {keys.projections} holds {available} images. Find the rest.")
    if keys.skip_views and max(keys.skip_views) >= count:
        raise ConfigError(f"input.skip_views names view {max(keys.skip_views)}, but the views are 0 to {count - 1}.")
    chosen = np.setdiff1d(np.arange(0, count, keys.every), np.array(keys.skip_views, int))
    if len(chosen) < 2:
        raise DataError(
            f"{keys.projections} gives {len(chosen)} view to use, and a scan needs many. "
            "Check input.projections, count, every and skip_views."
        )
    return count, chosen
