"""The maps and numbers with which a back end turns stored values into attenuation."""

from dataclasses import dataclass

import numpy as np

from fdkcli.arrays import Array, Floats


@dataclass(frozen=True, kw_only=True, eq=False)
class Calibration:
    """Maps are float32 [row, column] over the whole upright image; they may be broadcast views of one value.

    With `take_log`:  p = shift[view] - log(max(stored - dark, floor) / (flat + blend[view] flat_change))
    Without:          p = shift[view] + stored - dark

    A pixel whose p is not finite is filled in from its neighbours, so NaN in `dark` marks a bad pixel.
    The pattern that makes rings is folded into `flat`, or without the log into `dark`.
    """

    take_log: bool
    dark: Floats
    flat: Floats  # with the dark taken off
    flat_change: Floats
    blend: Floats  # float32 [view]
    shift: Floats  # float32 [view]
    floor: float
    air_threshold: float  # a row whose edge attenuates less than this ends in air
    air_level: float | None = None  # as given or estimated, where there are no flats
    bad_pixels: int = 0
    warnings: tuple[str, ...] = ()

    def attenuation(self, stored: Array, view: int | Array, rows: range | None = None) -> Floats:
        """The formula above, for the few images that are looked at outside a back end. Bad pixels are NaN."""
        band = slice(None) if rows is None else slice(rows.start, rows.stop)
        with np.errstate(all="ignore"):
            p = stored.astype(np.float32) - self.dark[band]
            p[~np.isfinite(p)] = np.nan
            if self.take_log:
                flat = self.flat[band] + self.blend[view] * self.flat_change[band]
                p = np.log(flat / np.maximum(p, np.float32(self.floor)))
        return p + self.shift[view]
