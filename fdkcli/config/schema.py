"""Every config key, with its default, its check and its help in one place."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from fdkcli import limits
from fdkcli.geometry.orbit import Orbit

BACKSLASH_ADVICE = "In double quotes a backslash starts an escape: put Windows paths in 'single quotes', or use /."


def _plain_text(text: str) -> str:
    if re.search(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]", text):
        raise ValueError(f"it holds a control character. {BACKSLASH_ADVICE}")
    return text


def _file_name(text: str) -> str:
    if re.search(r'[<>:"/\\|?*]', text) or text != text.strip() or text.startswith("."):
        raise ValueError('it must suit a file name: none of < > : " / \\ | ? *, no dot first, no space at an end')
    return text


def _in_order(pair: list[int]) -> list[int]:
    if pair[0] > pair[1]:
        raise ValueError("the first number must not be above the second")
    return pair


def _no_bool(value: Any) -> Any:
    return str(value) if isinstance(value, bool) else value  # a literal 0 would accept false


AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Two, Three = Field(min_length=2, max_length=2), Field(min_length=3, max_length=3)
FilePath = Annotated[str, Field(min_length=1), AfterValidator(_plain_text)]
Number = Annotated[float, Field(ge=-1e9, le=1e9)]
Positive = Annotated[float, Field(ge=1e-9, le=1e9)]
Tilt = Annotated[float, Field(gt=-45, lt=45)]
Index = Annotated[int, Field(ge=0)]
Count = Annotated[int, Field(ge=1, le=limits.VIEWS)]
Span = Annotated[list[Index], Two, AfterValidator(_in_order)]
Auto = Annotated[Literal["auto"], AnyCase]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False, frozen=True)

    def given(self) -> set[str]:
        """The keys that differ from their defaults."""
        return {key for key, field in type(self).model_fields.items() if getattr(self, key) != field.default}


class Input(Section):
    """The images."""

    projections: FilePath = Field(description="A pattern, a folder or one multi-page TIFF, taken in numeric order.")
    count: Count | None = Field(default=None, description="Use only the first so many images. Default: all.")
    values: Annotated[Literal["intensity", "transmission", "attenuation"], AnyCase] | None = Field(
        default=None, description="What a pixel holds; attenuation is -log(transmission). Required for float files."
    )
    flats: FilePath | None = Field(default=None, description="Images of the open beam. They are averaged.")
    flats_after: FilePath | None = Field(
        default=None, description="Flats taken after the scan. Each view's flat is then a blend of `flats` and these."
    )
    darks: FilePath | None = Field(default=None, description="Images with the beam off. They are averaged.")
    air_level: Annotated[float, Field(gt=0, le=1e30)] | None = Field(
        default=None, description="The pixel value of the open beam, instead of flats. With neither, it is estimated."
    )
    rotate_deg: Annotated[Literal[0, 90, 180, 270], BeforeValidator(_no_bool)] = Field(
        default=0, description="Turns each image counter-clockwise, so that the axis stands upright."
    )
    flip: Annotated[Literal["none", "horizontal", "vertical"], AnyCase] = Field(
        default="none", description="Mirrors each image, after the turn."
    )
    binning: int = Field(default=1, ge=1, le=64, description="Averages squares of this many pixels a side.")
    crop_rows: Span | None = Field(
        default=None, description="[first, last] row to use, from 0, after the turn and flip."
    )
    crop_columns: Span | None = Field(default=None, description="[first, last] column to use, likewise.")
    every: Count = Field(default=1, description="Use only every nth view. The rest keep their angles.")
    skip_views: list[Index] = Field(default=[], description="Views to leave out, by their place in the series, from 0.")

    @model_validator(mode="after")
    def _one_flat(self) -> Self:
        if self.flats and self.air_level:
            raise ValueError("flats and air_level both give the open beam. Keep one of them")
        if self.flats_after and not self.flats:
            raise ValueError("flats_after needs flats. Name the only flats as flats")
        unused = self.given() & {"flats", "darks", "air_level"}
        if unused and self.values in ("transmission", "attenuation"):
            raise ValueError(f'values = "{self.values}" is already flat-fielded. Remove {" and ".join(sorted(unused))}')
        return self


class Geometry(Section):
    """The rig. Pixel figures describe the whole image after the turn and flip, before any crop or binning."""

    source_to_axis_mm: Positive | None = Field(
        default=None, description="From the source to the rotation axis. Required."
    )
    source_to_detector_mm: Positive | None = Field(
        default=None, description="From the source to the detector. Required."
    )
    pixel_size_mm: Positive | Annotated[list[Positive], Two] | None = Field(
        default=None, description="The pixel pitch at the detector, or [width, height]. Required."
    )
    axis_offset_px: Number | Auto = Field(default=0.0, description="How far the axis lies right of the image's middle.")
    midplane_offset_px: Number = Field(
        default=0.0, description="How far the source's plane lies below the image's middle."
    )
    roll_deg: Tilt | Auto = Field(
        default=0.0, description="Positive where the top of the axis leans left in the image."
    )
    yaw_deg: Tilt = Field(default=0.0, description="Positive where the high columns are further from the source.")
    pitch_deg: Tilt = Field(
        default=0.0, description="Positive where the top of the detector is further from the source."
    )
    vectors: FilePath | None = Field(
        default=None, description="A text file of 12 numbers a view. It replaces the other keys here, and the angles."
    )

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.vectors:
            if unused := self.given() - {"vectors"}:
                raise ValueError(f"vectors replaces the other keys. Remove {', '.join(sorted(unused))}")
            return self
        if missing := {"source_to_axis_mm", "source_to_detector_mm", "pixel_size_mm"} - self.given():
            raise ValueError(f"it lacks {' and '.join(sorted(missing))}. Add what is missing, in mm")
        orbit = self.orbit()
        if orbit.source_to_detector_mm <= orbit.source_to_axis_mm:
            raise ValueError(
                f"source_to_detector_mm ({orbit.source_to_detector_mm:g}) must be more than source_to_axis_mm "
                f"({orbit.source_to_axis_mm:g}). Measure both from the source, and check that they are not swapped"
            )
        return self

    def orbit(self) -> Orbit:
        """The rig, with 0 for a value that is still "auto"."""
        keys: dict[str, Any] = {key: 0.0 if value == "auto" else value for key, value in self if key != "vectors"}
        pixel = keys["pixel_size_mm"]
        keys["pixel_size_mm"] = tuple(pixel) if isinstance(pixel, list) else (pixel, pixel)
        return Orbit(**keys)


class Angles(Section):
    """The angle of each view. Give exactly one of step_deg, range_deg and file."""

    step_deg: Number | None = Field(default=None, description="The angle from one image to the next.")
    range_deg: Number | None = Field(default=None, description="The angle that the images share evenly.")
    includes_end: bool = Field(default=False, description="With range_deg: the last image is at the range's end.")
    file: FilePath | None = Field(default=None, description="A text file with one angle a line, in degrees.")
    start_deg: Number = Field(default=0.0, description="Added to every angle. It turns the volume about z.")
    direction: Annotated[Literal["ccw", "cw", "auto"], AnyCase] = Field(
        default="ccw", description="How the object turns, seen from above, as the angle grows."
    )
    scanner_direction: Annotated[Literal["ccw", "cw"], AnyCase] | None = Field(
        default=None, description='The direction that the scanner\'s file suggests. "auto" warns if it finds the other.'
    )
    allow_short_arc: bool = Field(
        default=False, description="Go ahead with less arc than FDK needs. Shapes and densities will be wrong."
    )


class Volume(Section):
    """The voxels. Triples are x, y, z."""

    size: Annotated[list[Annotated[int, Field(ge=1, le=limits.VOLUME_SIDE)]], Three] | None = Field(
        default=None, description="Voxels along x, y and z. Default: just covers the field."
    )
    voxel_size_mm: Positive | Annotated[list[Positive], Three] | None = Field(
        default=None, description="One size, or [x, y, z]. Default: the binned pixel, scaled to the axis."
    )
    center_mm: Annotated[list[Number], Three] | None = Field(
        default=None, description="Default: on the axis, at the height of the image's middle row."
    )
    mask: bool = Field(default=True, description="Voxels outside the field are 0 /mm, and cost nothing.")


class Filter(Section):
    """The window on the ramp filter."""

    name: Annotated[Literal["ram-lak", "shepp-logan", "cosine", "hamming", "hann"], AnyCase] = Field(
        default="ram-lak", description="From the sharpest to the smoothest."
    )
    cutoff: float = Field(
        default=1.0, ge=0.01, le=1, description="The share of the Nyquist frequency where the window ends."
    )


class Corrections(Section):
    """Repairs to the views."""

    bad_pixels: bool | FilePath = Field(
        default=True, description="Find and repair dead and hot pixels; or a TIFF that is non-zero at the bad ones."
    )
    truncation: Auto | bool | Positive = Field(
        default="auto", description="Extend rows that the detector cuts off; false, or the object's diameter in mm."
    )
    rings: bool | Annotated[float, Field(ge=0, le=10)] = Field(
        default=False, description="Remove the fixed pixel pattern that makes rings; or a strength, where true is 1."
    )
    spots: bool | Annotated[float, Field(ge=0.001, le=100)] = Field(
        default=False,
        description="Remove lone bright spots; or the share by which one outshines its neighbours (true: 0.1).",
    )
    air_columns: Span | None = Field(
        default=None, description="[first, last] column of a region that sees only air. It corrects the source's drift."
    )
    air_rows: Span | None = Field(
        default=None, description="[first, last] row of that region. Either key alone will do."
    )
    beam_hardening: list[Number] = Field(
        default=[1.0], min_length=1, max_length=8, description="[c1, c2, ...]: attenuation p becomes c1 p + c2 p² + ..."
    )


class Output(Section):
    """What is written."""

    path: FilePath | None = Field(
        default=None, description="The folder. Default: the config's name plus _recon, beside it."
    )
    name: Annotated[FilePath, Field(max_length=120), AfterValidator(_file_name)] = Field(
        default="slice", description="The slices' prefix."
    )
    format: Annotated[Literal["tiff", "tiff-stack", "ome-zarr", "raw"], AnyCase] = Field(
        default="tiff", description="A TIFF a slice, one TIFF, OME-Zarr with a pyramid, or bare values with a header."
    )
    dtype: Annotated[Literal["float32", "uint16", "uint8"], AnyCase] = Field(
        default="float32", description="Integers span the window, and are clipped to it."
    )
    window: Annotated[list[Number], Two] | None = Field(
        default=None, description="For integers: [low, high] in 1/mm. Default: estimated, so scans are not comparable."
    )
    length_unit: Annotated[Literal["cm", "mm", "um"], AnyCase] = Field(
        default="cm", description="Of the TIFF calibration. Only cm is read rightly by every viewer."
    )
    compression: Annotated[Literal["none", "deflate"], AnyCase] = Field(
        default="none", description="Lossless, for the formats tiff and ome-zarr."
    )
    water_per_mm: Positive | None = Field(
        default=None, description="The attenuation of water in this scan. With it, values are Hounsfield units."
    )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.window and self.dtype == "float32":
            raise ValueError('window applies only to integers. Remove it, or set dtype = "uint16"')
        if self.window and self.window[0] >= self.window[1]:
            raise ValueError("window must be [low, high], with low below high")
        if self.compression != "none" and self.format in ("tiff-stack", "raw"):
            raise ValueError(f'format = "{self.format}" cannot be compressed. Use "tiff" or "ome-zarr"')
        return self


class Config(Section):
    """One reconstruction. Relative paths start at the config's folder."""

    input: Input
    geometry: Geometry
    angles: Angles = Angles()
    volume: Volume = Volume()
    filter: Filter = Filter()
    corrections: Corrections = Corrections()
    output: Output = Output()

    @model_validator(mode="after")
    def _one_form_of_angles(self) -> Self:
        given = self.angles.given()
        if self.geometry.vectors:
            if unused := given - {"allow_short_arc"}:
                raise ValueError(f"geometry.vectors replaces the angles. Remove angles.{min(unused)}")
        elif len(forms := given & {"step_deg", "range_deg", "file"}) != 1:
            has = " and ".join(sorted(forms)) or "none"
            raise ValueError(f"[angles] needs exactly one of step_deg, range_deg and file, but has {has}")
        elif "includes_end" in given and "range_deg" not in given:
            raise ValueError("angles.includes_end applies only to range_deg. Remove it")
        return self

    def changed(self, **sections: dict[str, Any]) -> Self:
        """A copy with some keys replaced, as in `changed(volume={"mask": False})`."""
        return self.model_copy(
            update={name: getattr(self, name).model_copy(update=keys) for name, keys in sections.items()}
        )


PATH_KEYS = {
    "input": ("projections", "flats", "flats_after", "darks"),
    "geometry": ("vectors",),
    "angles": ("file",),
    "corrections": ("bad_pixels",),
    "output": ("path",),
}
