"""Draws the manual's pictures: the geometry, the symptoms, and the chart of the figures in performance.md."""

import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

import fdkcli
from fdkcli.geometry.trajectory import Trajectory
from fdkcli.simulate.phantom import Ellipsoid, project

DOCS = Path(__file__).parent
INK, BLUE, ORANGE, GREY = "#222222", "#0072b2", "#d55e00", "#aaaaaa"
RIG = {"source_to_axis_mm": 200, "source_to_detector_mm": 400, "pixel_size_mm": 0.5}
HOLES = [(-5, 6), (-5, 3), (-5, 0), (-5, -3), (-5, -6), (-2, 6), (1, 6), (4, 6), (-2, 0), (1, 0)]  # the letter F


def views_of(radius: float = 15, offset: float = 0, motion: float = 0) -> np.ndarray:
    body = Ellipsoid((1, 0, 0), (radius, 0.85 * radius, np.inf), 0.05)
    holes = [Ellipsoid((x, y, 0), (1.1, 1.1, np.inf), -0.03) for x, y in HOLES]
    trajectory = Trajectory(
        source_to_axis_mm=200, source_to_detector_mm=400, pixel_size_mm=(0.5, 0.5), axis_offset_px=offset
    )
    right = motion * (np.linspace(-3, 3, 360) + np.random.default_rng(0).normal(0, 0.7, 360))
    return project([body, *holes], trajectory.geometry(np.arange(360), 25, 150).shifted(np.outer(right, [1, 0])))


def middle_slice(
    views: np.ndarray, angles: Any = None, offset: Any = 0.0, shifts: Any = False, **settings: Any
) -> np.ndarray:
    keys = {key.replace("__", "."): value for key, value in settings.items()} | {"volume.size": [150, 150, 1]}
    geometry = RIG | {"axis_offset_px": offset, "shifts": shifts}
    return fdkcli.reconstruct_array(views, geometry, angles or {"range_deg": 360}, settings=keys, device="cpu").data[0]


def symptoms() -> None:
    clean, shifted, wide, moving = views_of(), views_of(offset=2), views_of(radius=26), views_of(motion=1)
    too_short = {"step_deg": 1, "allow_short_arc": True}
    ringed = clean + np.random.default_rng(0).normal(0, 0.015, clean.shape[1:]).astype(np.float32)
    hardened, mirrored = (np.sqrt(1 + 4 * 0.3 * clean) - 1) / (2 * 0.3), clean[:, :, ::-1]
    pairs = {
        "double-edges": (middle_slice(shifted), middle_slice(shifted, offset="auto")),
        "rings": (middle_slice(ringed), middle_slice(ringed, corrections__rings="auto")),
        "cupping": tuple(1.3 * middle_slice(hardened, corrections__beam_hardening=c2) for c2 in (0, "auto")),
        "drift": (middle_slice(moving), middle_slice(moving, shifts="auto")),
        "shading": (middle_slice(clean[:160], too_short), middle_slice(clean[:200], {"step_deg": 1})),
        "bright-rim": (middle_slice(wide, corrections__truncation=False), middle_slice(wide)),
        "mirrored": (
            middle_slice(mirrored, {"range_deg": 360, "direction": "cw"}),
            middle_slice(mirrored, input__flip="horizontal"),
        ),
    }
    for name, pair in pairs.items():
        grey = np.clip((np.hstack(pair) - 0.015) / 0.055, 0, 1)
        Image.fromarray(np.rint(255 * grey).astype(np.uint8)).save(DOCS / "pictures" / f"{name}.png")


class Sketch:
    """Draws at twice the size and shrinks, for smooth lines."""

    def __init__(self, width: int, height: int) -> None:
        self.image = Image.new("RGB", (2 * width, 2 * height), "white")
        self.pen, self.font = ImageDraw.Draw(self.image), ImageFont.load_default(30)

    def line(self, *numbers: float, colour: str = INK, width: int = 3) -> None:
        self.pen.line([2 * number for number in numbers], colour, width)

    def arrow(self, x: float, y: float, to_x: float, to_y: float, colour: str = INK) -> None:
        self.line(x, y, to_x, to_y, colour=colour)
        for turn in 2.7, -2.7:
            angle = np.arctan2(to_y - y, to_x - x) + turn
            self.line(to_x, to_y, to_x + 9 * np.cos(angle), to_y + 9 * np.sin(angle), colour=colour)

    def text(self, x: float, y: float, text: str, colour: str = INK, anchor: str = "mm") -> None:
        self.pen.text((2 * x, 2 * y), text, colour, self.font, anchor)

    def save(self, name: str) -> None:
        self.image.reduce(2).quantize(64).save(DOCS / "pictures" / name)


def geometry() -> None:
    sketch = Sketch(900, 400)
    sketch.text(210, 18, "From above")
    sketch.line(90, 70, 210, 360, 330, 70, colour=GREY)
    sketch.line(210, 360, 210, 70, colour=GREY)
    sketch.line(90, 70, 330, 70, width=8)
    sketch.text(210, 52, "detector: columns grow this way >")
    sketch.text(210, 378, "source")
    sketch.pen.arc((340, 300, 500, 460), -30, 200, BLUE, 4)
    sketch.arrow(246, 173, 243, 167, BLUE)
    sketch.text(216, 244, "ccw", BLUE, "lm")
    sketch.arrow(210, 190, 300, 190, ORANGE)
    sketch.arrow(210, 190, 210, 115, ORANGE)
    sketch.text(310, 190, "x", ORANGE)
    sketch.text(222, 115, "y", ORANGE)
    for x, top, name in (380, 190, "SOD"), (50, 70, "SDD"):
        sketch.arrow(x, 300, x, top)
        sketch.arrow(x, 300, x, 360)
        sketch.text(x + 22, 275, name)
    sketch.text(680, 18, "An image, seen from the source")
    sketch.line(490, 70, 870, 70, 870, 360, 490, 360, 490, 70)
    sketch.text(496, 84, "row 0, column 0", anchor="lm")
    sketch.line(680, 70, 680, 360, colour=GREY, width=2)
    sketch.line(490, 215, 870, 215, colour=GREY, width=2)
    sketch.line(750 - 0.15 * 195, 70, 750 + 0.15 * 95, 360, colour=BLUE, width=5)
    sketch.line(750, 265, 750, 90, colour=BLUE, width=1)
    sketch.text(756, 110, "roll_deg > 0", BLUE, "lm")
    sketch.text(764, 376, "the axis", BLUE)
    sketch.arrow(680, 215, 680, 265, ORANGE)
    sketch.arrow(680, 265, 750, 265, ORANGE)
    sketch.text(672, 240, "midplane_offset_px > 0", ORANGE, "rm")
    sketch.text(672, 266, "axis_offset_px > 0", ORANGE, "rm")
    sketch.save("geometry.png")


def chart() -> None:
    """A bar for each row of performance.md that has a peer."""
    page = (DOCS / "performance.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| (.+?) \|.*\| (ASTRA|RTK) [\d.]+ s \| \*\*([\d.]+)\*\* \|", page, re.MULTILINE)
    in_ascii = str.maketrans({"×": "x", "→": "to", "²": "^2", "³": "^3", "`": ""})
    sketch = Sketch(900, 26 * len(rows) + 50)
    sketch.text(560, 16, "Times as fast as the peer", anchor="lm")
    for number, (work, peer, ratio) in enumerate(rows):
        y, longest = 48 + 26 * number, max(float(row[2]) for row in rows if row[1] == peer)
        end = 560 + 220 * float(ratio) / longest
        sketch.text(550, y, work.translate(in_ascii), anchor="rm")
        sketch.line(560, y, end, y, colour=BLUE if peer == "ASTRA" else ORANGE, width=32)
        sketch.text(end + 8, y, f"{ratio} x {peer}", anchor="lm")
    sketch.save("speed.png")


if __name__ == "__main__":
    (DOCS / "pictures").mkdir(exist_ok=True)
    with warnings.catch_warnings(action="ignore", category=fdkcli.ScanWarning):
        symptoms()
    geometry()
    chart()
