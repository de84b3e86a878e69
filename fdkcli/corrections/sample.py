"""What a few views, spread over the scan, tell about each pixel."""

from dataclasses import dataclass, replace

import numpy as np

from fdkcli.arrays import Array, Floats
from fdkcli.corrections.calibration import Calibration
from fdkcli.corrections.tasks import Tasks
from fdkcli.readers.frames import Frames

# Shares of the scan. They are uneven, so that a symmetric object does not look the same in all.
PLACES = np.array([0, 0.09, 0.21, 0.29, 0.43, 0.52, 0.66, 0.74, 0.85, 0.94])
LINE_PIXELS = 2**16


@dataclass(frozen=True, kw_only=True, eq=False)
class Sample:
    views: Array
    low: Array  # [row, column]: the least stored value, or NaN where none is finite
    high: Array
    changes: Array  # [row, column]: how often the value differs from that in the sampled view before
    lines: Floats  # [view, line, column]: the stored values on `line_rows`


def sampled_views(frames: Frames) -> Array:
    return np.array(sorted({int(place * len(frames)) for place in PLACES}))


def line_rows(frames: Frames) -> slice:
    """Evenly spaced rows, which are enough for statistics."""
    step = -(-frames.rows // max(LINE_PIXELS // frames.columns, 16))
    return slice(step // 2, None, step)


def on_lines(calibration: Calibration, rows: slice, columns: slice = slice(None)) -> Calibration:
    """The calibration of a part of the image."""
    dark, flat, change = calibration.dark, calibration.flat, calibration.flat_change
    return replace(calibration, dark=dark[rows, columns], flat=flat[rows, columns], flat_change=change[rows, columns])


def take_sample(frames: Frames, tasks: Tasks) -> Sample:
    def read(view: int) -> Array:
        image = frames.read(view)
        if image.dtype.kind == "f":
            image[np.isinf(image)] = np.nan
        return image

    views, rows = sampled_views(frames), line_rows(frames)
    images = tasks.each(read, views, 2 * frames.dtype.itemsize * frames.rows * frames.columns)
    before = next(images)
    low, high, changes = before.copy(), before.copy(), np.zeros(before.shape, np.uint8)
    lines = [before[rows].astype(np.float32)]
    for image in images:
        np.fmin(low, image, out=low)
        np.fmax(high, image, out=high)
        changes += (image != before).view(np.uint8)
        lines.append(image[rows].astype(np.float32))
        before = image
    return Sample(views=views, low=low, high=high, changes=changes, lines=np.stack(lines))


def mean_image(frames: Frames, tasks: Tasks) -> Floats:
    pixels, group = frames.rows * frames.columns, 8

    def total(first: int) -> Floats:
        image = frames.read(first)
        part = image.astype(np.float32)
        for view in range(first + 1, min(first + group, len(frames))):
            part += frames.read(view, out=image)
        return part

    parts = tasks.each(total, range(0, len(frames), group), 8 * pixels)
    mean = next(parts)
    with np.errstate(all="ignore"):
        for part in parts:
            mean += part
    mean /= np.float32(len(frames))
    return mean
