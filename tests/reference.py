"""A slow, obvious FDK in float64, for even full circles on an upright detector. It shares no code with the product."""

import numpy as np
from scipy.ndimage import map_coordinates

WINDOWS = {
    "ram-lak": lambda f: 1 + 0 * f,
    "shepp-logan": lambda f: np.sinc(f / 2),
    "cosine": lambda f: np.cos(np.pi * f / 2),
    "hamming": lambda f: 0.54 + 0.46 * np.cos(np.pi * f),
    "hann": lambda f: np.cos(np.pi * f / 2) ** 2,
}


def fdk(views, angles_deg, sod, sdd, pixel, axes, axis_offset=0.0, midplane_offset=0.0, window="ram-lak", cutoff=1.0):
    """`axes` are the x, y and z of the voxels. The result is right only inside the field."""
    count, rows, columns = views.shape
    width, height = np.broadcast_to(pixel, 2)
    axis, midplane = (columns - 1) / 2 + axis_offset, (rows - 1) / 2 + midplane_offset
    a, b = (np.arange(columns) - axis) * width, (midplane - np.arange(rows)[:, None]) * height
    length = 8 * columns
    lag = np.fft.fftfreq(length, 1 / length).round()
    kernel = np.where(lag == 0, 0.25, np.where(lag % 2, -1 / (np.pi * lag + (lag == 0)) ** 2, 0))
    frequency = 2 * np.fft.rfftfreq(length) / cutoff
    response = np.fft.rfft(kernel).real * WINDOWS[window](frequency) * (frequency <= 1) / (width * sod / sdd)
    z, y, x = np.meshgrid(axes[2], axes[1], axes[0], indexing="ij")
    volume = np.zeros(x.shape)
    for view, angle in zip(views.astype(float), np.radians(angles_deg)):
        filtered = np.fft.irfft(np.fft.rfft(view * sdd / np.sqrt(sdd**2 + a**2 + b**2), length) * response, length)
        across, depth = x * np.cos(angle) - y * np.sin(angle), sod + x * np.sin(angle) + y * np.cos(angle)
        column, row = axis + across * sdd / depth / width, midplane - z * sdd / depth / height
        value = map_coordinates(filtered, [np.clip(row, 0, rows - 1), column], order=1, mode="grid-wrap")
        volume += (sod / depth) ** 2 * value * np.pi / count
    return volume
