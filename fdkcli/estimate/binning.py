"""Views as coarse attenuation images in memory, for the estimators that reconstruct them many times."""

from dataclasses import replace

import numpy as np

from fdkcli.arrays import Array, Floats, clip_in_place
from fdkcli.config.schema import Config
from fdkcli.geometry.vectors import Geometry
from fdkcli.io.scan import Scan
from fdkcli.io.views.container import ArrayContainer, Views
from fdkcli.preprocess.flat_field import FlatField
from fdkcli.preprocess.gaps import filled
from fdkcli.system.tasks import Tasks

BYTES_A_PIXEL = 18  # of a whole view, while it is binned


def binned_views(
    views: Views,
    flat_field: FlatField,
    numbers: Array,
    crop: tuple[range, range],
    binning: tuple[int, int],
    tasks: Tasks,
) -> Floats:
    """[view, row, column] of the views with these numbers. Pairs are rows and columns; the crop is of whole bins."""
    (rows, columns), (down, across) = crop, binning
    binned = np.empty((len(numbers), len(rows) // down, len(columns) // across), np.float32)
    band = flat_field.part(slice(rows.start, rows.stop))

    def read(places: slice) -> None:
        some = numbers[places]
        p = band.attenuation(views.read_many(some, rows), some[:, None, None])[..., columns.start : columns.stop]
        sums = clip_in_place(p, high=flat_field.outliers.starved).reshape(len(some), -1, down, len(columns)).sum(axis=2)
        for spoilt in np.flatnonzero(~np.isfinite(sums).all(axis=(1, 2))):
            sums[spoilt] = filled(sums[spoilt])
        binned[places] = sum(sums[..., start::across] for start in range(across)) / np.float32(down * across)

    tasks.in_batches(read, len(numbers), len(rows) * views.columns, BYTES_A_PIXEL * views.rows * views.columns)
    return binned


def binned_geometry(whole: Geometry, crop: tuple[range, range], binning: tuple[int, int]) -> Geometry:
    """That of `binned_views`."""
    (down, across), cropped = binning, whole.cropped(*crop)
    coarse = replace(cropped, row_step=cropped.row_step * down, column_step=cropped.column_step * across)
    return replace(coarse, rows=cropped.rows // down, columns=cropped.columns // across)


def scan_of_binned(values: Floats, whole: Config) -> Scan:
    """Binned views as a scan that needs no more preprocessing. Each trial gives it an `estimated` geometry."""
    tables = {
        "input": {"projections": "binned views", "values": "attenuation"},
        "geometry": whole.geometry,
        "angles": {"range_deg": 360.0, "allow_short_arc": True},
        "corrections": {"bad_pixels": False},
    }
    return Scan(config=Config.model_validate(tables), views=Views.of(ArrayContainer(values)), image_count=len(values))
