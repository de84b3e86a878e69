"""Short names for array types, and a sample of an array."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.floating[Any]]


def some_of(values: Array) -> Array:
    """Plenty of the values for statistics, from every column alike."""
    step = values.size // 2**16 + 1
    while math.gcd(step, values.shape[-1]) > 1 and step > 1:
        step += 1
    return values.reshape(-1)[::step]
