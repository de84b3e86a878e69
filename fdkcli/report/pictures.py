"""Pictures of slices: labelled panels with a scale bar, on one sheet. Their font has only ASCII."""

import math
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from fdkcli.arrays import Array, some_of
from fdkcli.geometry.grid import Grid
from fdkcli.report.cuts import Cut, voxel_text

_PAPER, _INK = 32, 235
_LINE, _GAP = 22, 12  # in pixels: a line of text, and the space between panels
_LONGEST_BAR = 0.4  # of a picture's width
_OUTLIERS_PERCENT = 0.1  # of the values, at each end
_NARROWEST = 260  # a panel has room for its text


@cache
def _font() -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size=15)


def grey_window(images: Iterable[Array]) -> tuple[float, float]:
    """The values to show as black and white. Outliers and masked voxels, which are exactly 0, have no say."""
    values = np.concatenate([some_of(image) for image in images])
    values = values[np.isfinite(values) & (values != 0)]
    if not values.size:
        return 0.0, 1.0
    low, high = map(float, np.percentile(values, [_OUTLIERS_PERCENT, 100 - _OUTLIERS_PERCENT]))
    if high - low < 1e-3 * abs(high):  # uniform, perhaps but for a speck
        return min(float(values.min()), 0.0), max(float(values.max()), 0.0)
    return low, high


def greys(values: Array, window: tuple[float, float]) -> Array:
    """As uint8."""
    grey = np.nan_to_num((values - window[0]) * (255 / (window[1] - window[0])))
    return np.rint(grey.clip(0, 255)).astype(np.uint8)


def scale_bar(width_mm: float) -> tuple[float, str]:
    """A round length that suits a picture of this width, and its label."""
    longest_mm = _LONGEST_BAR * width_mm
    decade = 10.0 ** math.floor(math.log10(longest_mm))
    length = decade * max(digit for digit in (1, 2, 5) if digit == 1 or digit * decade <= longest_mm)
    per_mm, unit = (1, "mm") if length > 0.9 else (1e3, "um") if length > 0.9e-3 else (1e6, "nm")
    return length, f"{length * per_mm:g} {unit}"


def panel(
    image: Array,
    window: tuple[float, float],
    pixel_mm: tuple[float, float],
    title: str,
    note: str = "",
    mm_per_dot: float | None = None,
) -> Image.Image:
    """[row, column] in its true proportions, under a title and above a scale bar and a note.

    `pixel_mm` is (width, height). `mm_per_dot` is the picture's scale; by default the longer side takes 512 dots.
    """
    extent = image.shape[1] * pixel_mm[0], image.shape[0] * pixel_mm[1]
    mm_per_dot = mm_per_dot or max(extent) / 512
    width, height = (max(1, round(side / mm_per_dot)) for side in extent)
    picture = Image.fromarray(np.ascontiguousarray(image, np.float32))
    # Shrinking averages, so that thin things stay; enlarging repeats, so that voxels show as they are.
    picture = picture.resize((min(width, picture.width), min(height, picture.height)), Image.Resampling.BOX)
    picture = Image.fromarray(greys(np.asarray(picture), window))
    picture = picture.resize((width, height), Image.Resampling.NEAREST)

    panel_width = max(width, _NARROWEST, *(math.ceil(_font().getlength(text)) for text in (title, note)))
    canvas = Image.new("L", (panel_width, height + (3 if note else 2) * _LINE), _PAPER)
    canvas.paste(picture, (0, _LINE))
    draw, below = ImageDraw.Draw(canvas), _LINE + height
    draw.text((0, 1), title, _INK, _font())
    length_mm, label = scale_bar(panel_width * mm_per_dot)
    bar = round(length_mm / mm_per_dot)
    draw.rectangle((0, below + 10, bar - 1, below + 13), _INK)
    draw.text((bar + 8, below + 3), label, _INK, _font())
    draw.text((0, below + _LINE + 2), note, _INK, _font())
    return canvas


def sheet(panels: Sequence[Image.Image], caption: str = "", columns: int | None = None) -> Image.Image:
    """Panels in rows of `columns` (default: about a square), above a line of text."""
    columns = min(columns or math.ceil(math.sqrt(len(panels))), len(panels))
    rows = [panels[start : start + columns] for start in range(0, len(panels), columns)]
    lefts = np.cumsum([_GAP, *(max(one.width for one in panels[k::columns]) + _GAP for k in range(columns))]).tolist()
    tops = np.cumsum([_GAP, *(max(one.height for one in row) + _GAP for row in rows)]).tolist()
    width = max(lefts[-1], math.ceil(_font().getlength(caption)) + 2 * _GAP)
    canvas = Image.new("L", (width, tops[-1] + (_LINE + _GAP // 2 if caption else 0)), _PAPER)
    ImageDraw.Draw(canvas).text((_GAP, tops[-1]), caption, _INK, _font())
    canvas = canvas.convert(panels[-1].mode)  # a plot may be in colour
    for row, top in zip(rows, tops):
        for one, left in zip(row, lefts):
            canvas.paste(one, (left, top))
    return canvas


def window_caption(window: tuple[float, float]) -> str:
    return f"Window: black {window[0]:.4g} /mm, white {window[1]:.4g} /mm"


def save_preview(path: Path, axial: Array, coronal: Array, sagittal: Array, grid: Grid) -> None:
    """Write a PNG of three slices in 1/mm, at one scale: volume[k], volume[:, j] and volume[:, :, i]."""
    window = grey_window([axial, coronal, sagittal])
    dots = min(max(512, max(grid.size)), 800)
    mm_per_dot = max(count * size for count, size in zip(grid.size, grid.voxel_size_mm)) / dots
    panels = [
        panel(image, window, cut.voxel_mm, f"{cut.name}, from {cut.seen_from}", cut.directions, mm_per_dot)
        for image, cut in zip((axial, coronal, sagittal), (Cut(grid, axis) for axis in range(3)))
    ]
    caption = (
        f"{window_caption(window)}.   {' x '.join(map(str, grid.size))} voxels of {voxel_text(grid.voxel_size_mm)}."
    )
    # On noise this is as small as Pillow's PNG, which tries every filter on each row, and four times as quick.
    quickly = {"strategy": imagecodecs.PNG.STRATEGY.RLE, "filter": imagecodecs.PNG.FILTER.SUB}
    path.write_bytes(imagecodecs.png_encode(np.asarray(sheet(panels, caption, columns=3)), **quickly))
