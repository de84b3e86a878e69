"""`fdk reconstruct`: from a config to a finished output folder."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from fdkcli import __version__
from fdkcli.config.load import validate
from fdkcli.config.save import as_tables, as_toml
from fdkcli.config.schema import Config
from fdkcli.diagnose.cupping import cupping_findings
from fdkcli.diagnose.tallies import tally_findings
from fdkcli.errors import DataError, reading
from fdkcli.estimate.window import estimate_window
from fdkcli.fdk.reconstruction import Reconstruction
from fdkcli.findings import Finding, as_json, from_json, warnings_of
from fdkcli.geometry.grid import Grid
from fdkcli.io.files.own_output import CONFIG
from fdkcli.io.scan import Scan
from fdkcli.io.volumes.formats import make_writer
from fdkcli.io.volumes.writer import Writer, new_identity
from fdkcli.report import summary as reporting
from fdkcli.report.page.result import Pictures, load_in_background, result_page
from fdkcli.run.disk import check_disk, make_folder
from fdkcli.run.folder import OutputFolder
from fdkcli.run.folder_sink import FolderSink
from fdkcli.run.inputs import InputChanged, Inputs
from fdkcli.run.local import RunSummary
from fdkcli.run.row_cache import scratch_path
from fdkcli.run.runner import run
from fdkcli.system.allowance import peak_bytes
from fdkcli.system.resources import Resources
from fdkcli.system.tasks import Tasks
from fdkcli.workflows.ahead import Prepared
from fdkcli.workflows.correcting import found_files
from fdkcli.workflows.prepare import prepare
from fdkcli.workflows.resuming import Resumable
from fdkcli.workflows.showing import draw, names_in_result, page_name

MOST_CLIPPED_SHARE = 0.001  # of the voxels: fewer are peaks of noise, and more are a part of the object


@dataclass(frozen=True, kw_only=True)
class Listener:
    """How a command or the Python interface follows a job."""

    progress: Callable[[float], None] = lambda _: None  # hears the share of the volume that is done
    status: Callable[[str], None] = lambda _: None  # hears what is being done
    finding: Callable[[Finding], None] = lambda _: None


def reconstruct(
    config: Config,
    resources: Resources,
    listener: Listener,
    prepared: Prepared | None = None,
    /,
    *,
    overwrite: bool = False,
    resume: bool = False,
    strict: bool = False,
    sync: bool = False,
    findings: Sequence[Finding] = (),
) -> dict[str, Any]:
    """Returns the report. `resources` are those that `run.runner.started` gives.

    `findings` are those made before the config was, as by `init`. What the folder holds decides whether the job
    starts, resumes or has nothing to do. A batch may have `prepared` the scan already.
    """
    start = time.perf_counter()
    with OutputFolder(Path(config.output.path or ""), sync=sync, status=listener.status) as folder:
        folder.log.add(f"fdkcli {__version__} reconstructs {', '.join(config.projections())}")
        if not (resume or overwrite):
            folder.refuse_if_taken()
        if resources.scratch:
            make_folder(resources.scratch, "--scratch")
        inputs = prepared.inputs if prepared else Inputs.open(config, findings, resources.scratch or folder.path)
        job = _FolderJob(inputs.scan, inputs, folder, resources, listener, strict, start, prepared)
        folder.settle()
        earlier = Resumable(folder, job.inputs, overwrite)
        record = earlier.job() if resume else None
        if resume and not record and (result := earlier.result()):
            listener.status(f"{folder.path} is already whole.")
            job.tell(from_json(result))
            if sync:
                folder.sync_result(result)
            return result
        return job.do(record)


def writer_for(config: Config, grid: Grid) -> Writer:
    """With a stand-in for a window that is still to be estimated."""
    if _lacks_window(config):
        config = config.changed(output={"window": [0, 1]})
    return make_writer(config.output, grid)


def _lacks_window(config: Config) -> bool:
    return config.output.dtype != "float32" and not config.output.window


@dataclass
class _FolderJob:
    """One scan on its way into one folder."""

    scan: Scan
    inputs: Inputs
    folder: OutputFolder
    resources: Resources
    listener: Listener
    strict: bool
    start: float  # by the performance counter
    prepared: Prepared | None
    is_in_journal: bool = False

    def do(self, record: dict[str, Any] | None) -> dict[str, Any]:
        """`record` is the journal's, for a job that is to be resumed. Returns the report."""
        self.is_in_journal = record is not None
        try:
            try:
                report = self._staged(record)
            except BaseException:
                self.inputs.check_files()  # which may be the true cause
                raise
        except InputChanged:
            if self.is_in_journal:
                self.folder.drop_job()
            raise
        self.folder.publish()
        return report

    def _staged(self, record: dict[str, Any] | None) -> dict[str, Any]:
        reconstruction, record = self._started() if record is None else (self._resumed(record), record)
        writer = make_writer(reconstruction.scan.config.output, reconstruction.grid, record.get("identity", ""))
        with self.folder.sink(writer).syncing_behind(self.folder.sync, self.inputs.check_files) as sink:
            if self.is_in_journal:
                sink.check_journal()
            summary = self._compute(reconstruction, sink, record)
            self.inputs.check_series(self.resources.scratch or self.folder.path)
            pictures, report = self._finish(reconstruction, sink, record, summary)
        config = reconstruction.resolved_config()
        files = {
            CONFIG: as_toml(config).encode(errors="replace"),
            **found_files(reconstruction),
            page_name(self.folder): result_page(report, config, pictures, reconstruction.scan.view_shifts()),
        }
        return self.folder.stage(writer, files, report)

    def _started(self) -> tuple[Reconstruction, dict[str, Any]]:
        """A new reconstruction, and the journal's record of it."""
        with reading():
            reconstruction = self.prepared.reconstruction if self.prepared else prepare(self.scan, self.resources)
        findings = list(reconstruction.findings)
        self._check_room(reconstruction)
        self.tell(findings)
        if _lacks_window(self.scan.config):
            window = estimate_window(reconstruction, self.resources)
            reconstruction = replace(reconstruction, scan=reconstruction.scan.changed(output={"window": window}))
            cause = f"output.window was estimated as {window} /mm, so grey levels are not comparable between scans."
            findings.append(Finding("window-estimated", cause, "Set it to compare them.", "note"))
            self.tell(findings[-1:])
        return reconstruction, {
            "fingerprint": self.inputs.fingerprint(),
            "identity": new_identity(),
            "config": as_tables(reconstruction.resolved_config()),
            "alignment": reconstruction.estimates,
            "shifts": [(part, shifts.tolist()) for part, shifts in reconstruction.found_shifts().items()],
            **as_json(findings),
        }

    def _resumed(self, record: dict[str, Any]) -> Reconstruction:
        """With the values found the first time, so that all slabs share them."""
        config = validate(record["config"], "the journal").changed(output={"path": self.scan.config.output.path})
        scan = self.scan.with_shifts({part: np.array(shifts) for part, shifts in record.get("shifts", ())})
        with reading():
            reconstruction = prepare(replace(scan, config=config), self.resources, checks="none")
        self._check_room(reconstruction)
        findings = tuple(from_json(record))
        self.tell(findings)
        return replace(reconstruction, findings=findings)

    def _check_room(self, reconstruction: Reconstruction) -> None:
        writer = writer_for(reconstruction.scan.config, reconstruction.grid)
        names = [*names_in_result(self.folder, writer), *found_files(reconstruction)]
        self.folder.check_room_for(names, self.scan.files)

    def _compute(self, reconstruction: Reconstruction, sink: FolderSink, record: dict[str, Any]) -> RunSummary:
        folder, total, is_new = self.folder, len(sink.slices), not self.is_in_journal
        missing = [sink.slices] if is_new else sink.missing()
        left, preparation = sum(map(len, missing)), 0.0
        scratch = scratch_path(self.resources.scratch or folder.journal.folder, folder.path)

        def begin(plan: str, scratch_bytes: int) -> None:
            """Nothing in the folder changes until the plan and the disk are known to do."""
            nonlocal preparation
            scratch.unlink(missing_ok=True)
            volume_bytes = sink.writer.disk_bytes * left // total - (_bytes_under(folder.partial) if is_new else 0)
            check_disk([(folder.path, volume_bytes), (scratch.parent, scratch_bytes)])
            if is_new:
                folder.start(record, sink.writer)
                self.is_in_journal = True
            folder.open_log()
            done = f"; {total - left} slices are done" if left < total else ""
            for line in reporting.headline(reconstruction), f"Plan: {plan}{done}":
                folder.log.add(line)
                self.listener.status(line)
            sink.writer.create(folder.partial)
            preparation = time.perf_counter() - self.start

        def progress(share: float) -> None:
            self.listener.progress(share)
            if share == 1:
                load_in_background()

        summary = run(
            reconstruction, sink, self.resources, missing=missing, scratch=scratch, approve=begin, progress=progress
        )
        return replace(summary, seconds={"preparation": preparation, **summary.seconds})

    def _finish(
        self, reconstruction: Reconstruction, sink: FolderSink, record: dict[str, Any], summary: RunSummary
    ) -> tuple[Pictures, dict[str, Any]]:
        """Completes the volume and its preview. Returns the page's pictures, and the report."""
        folder, writer, written = self.folder, sink.writer, sink.summary()
        late = tally_findings(reconstruction, written.tallies)
        late += cupping_findings(reconstruction, written.axial, [*from_json(record), *late])
        if written.clipped and not self.scan.config.output.window:
            cause = f"{written.clipped:,} voxels lay outside the estimated window, and were clipped."
            many = written.clipped > MOST_CLIPPED_SHARE * math.prod(writer.grid.shape)
            late.append(Finding("clipped", cause, "Set output.window.", "warning" if many else "note"))
        self.tell(late)
        tasks = Tasks(self.resources.thread_count(), self.resources.spare_bytes() // 2)
        writer.finish(folder.partial, tasks)
        pictures = draw(folder, writer, written, tasks)
        seconds = {**summary.seconds, "total": time.perf_counter() - self.start}
        folder.log.add("Seconds: " + ", ".join(f"{stage} {value:.2f}" for stage, value in seconds.items()))
        return pictures, reporting.describe(reconstruction) | {
            "device": summary.device,
            "device_name": summary.device_name,
            "kernel": summary.kernel,
            "alignment": record["alignment"],
            "repairs": reporting.repairs(reconstruction, written.tallies),
            "values": writer.mapping() | {"clipped": written.clipped},
            **as_json([*from_json(record), *late]),
            "slabs": len(written.tallies),
            "stage_seconds": {stage: round(value, 4) for stage, value in seconds.items()},
            "peak_memory_bytes": peak_bytes(),
            "slice_prefix": self.scan.config.output.name,
            "fingerprint": record["fingerprint"],
        }

    def tell(self, findings: Sequence[Finding]) -> None:
        for finding in findings:
            self.folder.log.add(str(finding))
            self.listener.finding(finding)
        if self.strict and (warnings := warnings_of(findings)):
            raise DataError(f"--strict makes a failure of this warning: {warnings[0]}")


def _bytes_under(folder: Path) -> int:
    return sum(path.lstat().st_size for path in folder.rglob("*"))
