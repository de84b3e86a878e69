"""Short names for array types, and two small things to do with an array."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.floating[Any]]


def clip_in_place(values: Floats, low: float = -np.inf, high: float = np.inf) -> Floats:
    """NaN stays. Against one number, `np.minimum` and `np.maximum` take three times as long."""
    return values.clip(np.float32(low), np.float32(high), out=values)


def some_of(values: Array) -> Array:
    """Plenty of the values for statistics, from every column alike."""
    step = values.size // 2**16 + 1
    while math.gcd(step, values.shape[-1]) > 1 and step > 1:
        step += 1
    return values.reshape(-1)[::step]
