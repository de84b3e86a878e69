"""The views that a volume would give."""

from fdkcli.arrays import Floats
from fdkcli.geometry.grid import Grid
from fdkcli.geometry.vectors import Geometry
from fdkcli.run.devices import open_backend
from fdkcli.system.resources import Resources


def forward_project(volume: Floats, grid: Grid, geometry: Geometry, out: Floats, resources: Resources) -> None:
    """Fills float32 [view, row, column] with attenuation. The whole volume is on the device, so it must be coarse."""
    backend = open_backend(resources)
    from fdkcli.fdk.forward.ray import scene_of

    scene = scene_of(volume, grid, geometry, backend.threads)
    if backend.device == "cpu":
        from fdkcli.fdk.forward import on_cpu

        on_cpu.project(scene, out, backend.threads)
    else:
        from fdkcli.fdk.forward import on_gpu

        on_gpu.project(scene, out, int(backend.device.removeprefix("cuda:")))
