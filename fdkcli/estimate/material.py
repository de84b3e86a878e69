"""What counts as the main material: for beam hardening, the note that suggests it, and the object's box.

It uses NumPy alone: SciPy takes a quarter of a second to load, which is a tenth of a whole job on a GPU.
"""

import numpy as np

from fdkcli.arrays import Array, Floats

CUPPED_MATERIAL = 0.6, 1.5  # as shares of the level


def main_level(values: Floats) -> float:
    """The median by mass, which neither air nor a few pins can sway."""
    ordered = np.sort(np.maximum(values, 0), axis=None)
    masses = np.cumsum(ordered, dtype=float)
    return float(ordered[np.searchsorted(masses, masses[-1] / 2)]) if len(ordered) else 0.0


def with_neighbours(image: Array) -> list[Array]:
    padded = np.pad(image, 1, "edge")
    return [image, padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]]


def depth_in(mask: Array, most: int) -> Array:
    """The steps from each voxel to the nearest one outside the mask."""
    depth = np.zeros(mask.shape, int)
    for _ in range(most):
        if not mask.any():
            break
        depth += mask
        mask = np.all(with_neighbours(mask), axis=0)
    return depth


def blurred(image: Array, voxels: int) -> Floats:
    """Nearly by a Gaussian of this standard deviation. Each sum of two adds a quarter of its step's square to the
    variance."""
    steps = [1] * 4 + [2] * (voxels**2 - 1)
    sums = np.pad(image.astype(np.float32), sum(steps) // 2, "symmetric")
    for step in steps:
        sums = sums[step:] + sums[:-step]
        sums = sums[:, step:] + sums[:, :-step]
    return sums * np.float32(0.25 ** len(steps))
