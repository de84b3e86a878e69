"""What counts as an outlier: a pixel of one view that is far darker or brighter than any object could make it.

A dark one is a dropout, which fell to the dark level. Photon starvation behind metal reads the same, but covers a patch
or a line. The kernels apply these limits to every view (`fdk.pixels.is_outlier`).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fdkcli.arrays import Floats
from fdkcli.preprocess.air import quantile

# A dropout gets less than this share of the open beam. It is not 0: darks are noisy, or were not given.
DROPOUT_SHARE = 1 / 40
# Its neighbours get this many times more. A detector's blur keeps the shadow of a real speck from being so sharp.
CONTRAST = 8
STARVED_COUNTS = 2  # a signal this weak is mostly noise
STARVED_SHARE = 1e-4  # of the open beam: the same for float files, whose unit is unknown
ABSURD_TIMES = 1e4  # the usual greatest value: no detector has this much range to spare


@dataclass(frozen=True, kw_only=True)
class OutlierLimits:
    """Part of a `FlatField`. All but `absurd` are in attenuation."""

    suspect: float  # only a pixel past this, on either side of 0, can be an outlier
    step: float  # by which an outlier stands out from its neighbours
    starved: float  # past this a pixel is at the dark level
    absurd: float  # a stored value past this counts as not finite

    @classmethod
    def of_intensities(cls, lines: Floats, open_beam: float, counts: bool) -> Self:
        """`lines` are a sample of the stored values, and `counts` says whether the files hold integers."""
        starved = float(np.log(open_beam / STARVED_COUNTS if counts else 1 / STARVED_SHARE))
        absurd = ABSURD_TIMES * float(np.fmax(open_beam, quantile(np.abs(lines), 0.9)))
        return cls(suspect=-np.log(DROPOUT_SHARE), step=np.log(CONTRAST), starved=starved, absurd=absurd)

    @classmethod
    def of_attenuation(cls, lines: Floats) -> Self:
        """Such files may be scaled by any factor, so the limits grow with their greatest values."""
        scale = float(np.fmax(quantile(np.abs(lines), 0.98), 1))
        suspect, step = -scale * np.log(DROPOUT_SHARE), scale * np.log(CONTRAST)
        return cls(suspect=suspect, step=step, starved=np.inf, absurd=ABSURD_TIMES * scale)

    def bridge_dropouts(self, p: Floats) -> None:
        """A rough repair in place, for estimates. It looks only along the rows of [..., column]."""
        dim = p > np.float32(self.suspect)
        if p.shape[-1] < 2 or not dim.any():
            return
        *rows, column = np.nonzero(dim)
        last = p.shape[-1] - 1
        left, right = p[(*rows, np.abs(column - 1))], p[(*rows, last - np.abs(last - column - 1))]
        own = p[dim]
        lone = np.maximum(left, right) < np.minimum(own, self.starved) - self.step
        p[dim] = np.where(lone, (left + right) / 2, own)
