"""report.html: one file that shows a result to a person, and needs nothing else."""

import math
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from fdkcli.arrays import Floats
from fdkcli.config.save import as_tables
from fdkcli.config.schema import Config
from fdkcli.findings import from_json
from fdkcli.geometry.grid import Grid
from fdkcli.io.volumes.values import Encoding
from fdkcli.report.page import tables, templates
from fdkcli.report.page.evidence import evidence_of
from fdkcli.report.page.frames import Browser, browser_of
from fdkcli.report.page.method import method_of
from fdkcli.report.page.plots import Plot, histogram
from fdkcli.run.sample import SCATTERED, Sample, joined
from fdkcli.system.tasks import Tasks

_TEMPLATE = "result.html"


@dataclass(frozen=True)
class Pictures:
    """The page's view of the voxels. It is the slow part, and is made before the report takes the time."""

    browser: Browser
    histogram: Plot
    sampled: int  # voxels in the histogram

    @classmethod
    def of(cls, samples: list[Sample], grid: Grid, encoding: Encoding, tasks: Tasks) -> Self:
        sample = joined(samples)
        scattered = sample[SCATTERED]
        return cls(browser_of(sample, grid, encoding, tasks), histogram(scattered, encoding), len(scattered))


def load_in_background() -> None:
    """For while the last slab is written, when the interpreter has little to do."""
    threading.Thread(target=templates.load, args=[_TEMPLATE]).start()


def result_page(report: Mapping[str, Any], config: Config, pictures: Pictures, shifts: Floats | None) -> bytes:
    """`config` is the resolved one, and `shifts` are [view, 2]."""
    findings = sorted(from_json(report), key=lambda finding: finding.level != "warning")
    steps, papers = method_of(report, config)
    return templates.filled(
        _TEMPLATE,
        name=Path(config.output.path or "").name,
        date=time.strftime("%Y-%m-%d %H:%M"),
        report=report,
        source=report.get("exported_from") or ", ".join(config.projections()),
        size=tables.size_line(report),
        voxels=math.prod(report["shape"]),
        findings=findings,
        warnings=sum(finding.level == "warning" for finding in findings),
        pictures=pictures,
        evidence=evidence_of(report["alignment"], shifts),
        facts={
            "Volume": tables.volume_rows(report, config),
            "Geometry": tables.geometry_rows(report, config),
            "Repairs": tables.repair_rows(report),
            "Times": tables.run_rows(report),
        },
        steps=steps,
        papers=papers,
        settings=list(tables.setting_rows(as_tables(config))),
    )
