"""The main job: from a config to a finished output folder."""

import shutil
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import psutil

from fdkcli import __version__
from fdkcli.backends.choose import check_device
from fdkcli.config.load import load_config, validate
from fdkcli.config.save import as_tables, as_toml
from fdkcli.config.schema import Config
from fdkcli.errors import ConfigError, DataError, FdkError, ResourceError
from fdkcli.geometry.grid import Grid
from fdkcli.pipeline import report as reporting
from fdkcli.pipeline.computer import Computer, LocalComputer, Resources, Work
from fdkcli.pipeline.folder import OutputFolder
from fdkcli.pipeline.job import Job
from fdkcli.pipeline.journal import fingerprint
from fdkcli.pipeline.log import Log
from fdkcli.pipeline.plan import size_text
from fdkcli.pipeline.scratch import DecodedOnce, needs_scratch, scratch_path
from fdkcli.pipeline.sink import FolderSink
from fdkcli.pipeline.stream import as_shares
from fdkcli.pipeline.window import estimate_window
from fdkcli.preparation import prepare
from fdkcli.readers.frames import Frames
from fdkcli.readers.opening import open_scan
from fdkcli.readers.scan import Scan
from fdkcli.writers.formats import Writer, make_writer
from fdkcli.writers.picture import save_preview

CONFIG, PREVIEW = "config.toml", "preview.png"


@dataclass(frozen=True, kw_only=True)
class Options:
    resources: Resources
    scratch: Path | None = None
    overwrite: bool = False
    resume: bool = False
    strict: bool = False


@dataclass(frozen=True, kw_only=True)
class Listener:
    progress: Callable[[float], None] = lambda _: None  # hears the share of the volume that is done
    note: Callable[[str], None] = lambda _: None
    warning: Callable[[str], None] = lambda _: None


def open_computer(resources: Resources, scheduler: str | None, note: Callable[[str], None]) -> Computer:
    """One serves a whole batch."""
    if check_device(resources.device) == "cuda:all" or scheduler:
        from fdkcli.cluster import ClusterComputer

        return ClusterComputer(resources, scheduler)
    return LocalComputer(resources, note)


def reconstruct(config: Config, computer: Computer, options: Options, listener: Listener) -> dict[str, Any]:
    """Returns the report."""
    path = Path(config.output.path or "")
    try:
        with OutputFolder(path) as folder:
            return _Run(config, folder, computer, options, listener).logged()
    except OSError as error:
        raise _disk_error(error, path) from None
    except MemoryError:
        raise ResourceError("memory ran out. Close other programs, or set --memory to what is free.") from None


def writer_for(config: Config, grid: Grid) -> Writer:
    """With a stand-in for a window that is still to be estimated."""
    needs_window = config.output.dtype != "float32" and not config.output.window
    return make_writer(config.changed(output={"window": [0, 1]}).output if needs_window else config.output, grid)


def _disk_error(error: OSError, output: Path) -> ResourceError:
    return ResourceError(
        f"cannot write {error.filename or output}: {error.strerror or error}. Make room or mend the permissions, "
        "then finish with --resume."
    )


class _Run:
    def __init__(self, config: Config, folder: OutputFolder, computer: Computer, options: Options, listener: Listener):
        self._config, self._folder, self._computer = config, folder, computer
        self._options, self._listener = options, listener
        self._log, self._start = Log(), time.perf_counter()
        self._process, self._peak_bytes = psutil.Process(), 0

    def logged(self) -> dict[str, Any]:
        self._log.add(f"fdkcli {__version__} reconstructs {self._config.input.projections}")
        try:
            return self._run()
        except BaseException as error:
            cause = _disk_error(error, self._folder.path) if isinstance(error, OSError) else error
            text = str(cause) if isinstance(cause, FdkError) else traceback.format_exc()
            self._log.add("Interrupted." if isinstance(error, KeyboardInterrupt) else f"Failed: {text}")
            path = self._folder.log_path()
            if not (isinstance(error, ConfigError) or self._folder.result()) and (Log.wrote(path) or not path.exists()):
                self._log.attach(path)
            raise

    def _run(self) -> dict[str, Any]:
        folder, options = self._folder, self._options
        if not (options.resume or options.overwrite):
            if folder.journal.slabs() and folder.journal.job():
                raise ConfigError(
                    f"{folder.path} holds an unfinished job. Add --resume, or --overwrite to start again."
                )
            if folder.result():
                raise ConfigError(f"{folder.path} already holds a result. Add --overwrite, or choose another --output.")
        scan = open_scan(self._config)
        identity = fingerprint(scan)
        if folder.is_whole_but_not_in_place():
            folder.publish()
        record = self._earlier(folder.unfinished(), identity)
        if not record and (result := self._earlier(folder.result(), identity)) and self._is_whole(result):
            self._listener.note(f"{folder.path} is already whole.")
            self._warn(result["warnings"])
            return result

        fresh = record is None
        job, record = self._started(scan, identity) if record is None else (self._resumed(scan, record), record)
        slices = range(job.grid.shape[0])
        sink = FolderSink(
            make_writer(job.config.output, job.grid), folder.partial, folder.journal, folder.claim, slices
        )
        if not fresh:
            sink.check_journal()
        work = self._compute(job, sink, [slices] if fresh else sink.missing(), record if fresh else None)
        return self._finish(job, sink, record, work)

    def _earlier(self, record: dict[str, Any] | None, identity: dict[str, str]) -> dict[str, Any] | None:
        """The journal or report, if it is to be resumed."""
        if not (record and self._options.resume):
            return None
        changed = [name for name, digest in identity.items() if record["fingerprint"].get(name) != digest]
        if changed and not self._options.overwrite:
            raise ConfigError(
                f"{self._folder.path} cannot be resumed: the {' and the '.join(changed)} changed since it was "
                "started. Add --overwrite to start again, or choose another --output."
            )
        return None if changed else record

    def _is_whole(self, result: dict[str, Any]) -> bool:
        path = self._folder.path
        if not all((path / name).exists() for name in result["files"]):
            return False
        writer = writer_for(load_config(path / CONFIG), reporting.grid_of(result))
        return writer.holds_at(path / writer.product, range(result["shape"][0]))

    def _started(self, scan: Scan, identity: dict[str, str]) -> tuple[Job, dict[str, Any]]:
        folder, resources = self._folder, self._options.resources
        job, alignment = prepare(scan, resources)
        writer, warnings = writer_for(job.config, job.grid), list(job.warnings)
        folder.check_room_for([writer.product, CONFIG, PREVIEW, *writer.headers()], scan.files)
        self._warn(warnings)
        self._computer.get_ready(scan)
        if job.config.output.dtype != "float32" and not job.config.output.window:
            window = estimate_window(job, self._computer.backend(), resources.budget)
            job = replace(job, config=job.config.changed(output={"window": window}))
            warnings.append(
                f"output.window was estimated as {window} /mm, so grey levels are not comparable between scans. "
                "Set it to compare them."
            )
            self._warn(warnings[-1:])
        return job, {
            "fingerprint": identity,
            "config": as_tables(job.config),
            "alignment": alignment,
            "warnings": warnings,
        }

    def _resumed(self, scan: Scan, record: dict[str, Any]) -> Job:
        """With the values found the first time, so that all slabs share them."""
        config = validate(record["config"], "the journal").changed(output={"path": self._config.output.path})
        job, _ = prepare(replace(scan, config=config), self._options.resources)
        self._warn(record["warnings"])
        self._computer.get_ready(scan)
        return job

    def _compute(self, job: Job, sink: FolderSink, missing: list[range], new_record: dict[str, Any] | None) -> Work:
        """Nothing in the folder changes until the plan and the disk are known to do."""
        folder, total = self._folder, job.grid.shape[0]
        slabs, plan = self._computer.plan(job, sink, missing)
        scratch_folder = self._options.scratch or folder.journal.folder
        scratch_folder.mkdir(parents=True, exist_ok=True)
        scratch = DecodedOnce.for_slabs(job.frames, slabs, scratch_path(scratch_folder, folder.path))
        scratch.path.unlink(missing_ok=True)
        use_scratch = needs_scratch(job.frames, slabs)
        left = sum(map(len, missing))
        volume_bytes = sink.writer.disk_bytes * left // total - (_bytes_under(folder.partial) if new_record else 0)
        _check_disk([(folder.path, volume_bytes), (scratch_folder, scratch.disk_bytes * use_scratch)])
        if new_record:
            folder.start(new_record)
        self._log.attach(folder.log_path())
        for line in reporting.headline(job), f"Plan: {plan}" + f"; {total - left} slices are done" * (left < total):
            self._log.add(line)
            self._listener.note(line)
        sink.writer.create(folder.partial)
        progress = as_shares(self._hear, total - left, total)
        progress(0)
        preparation = time.perf_counter() - self._start
        try:
            if use_scratch:
                scratch.path.touch()
            work = self._computer.compute(Frames.of(scratch) if use_scratch else job.frames, sink, progress)
        finally:
            scratch.path.unlink(missing_ok=True)
        return replace(work, seconds={"preparation": preparation, **work.seconds})

    def _finish(self, job: Job, sink: FolderSink, record: dict[str, Any], work: Work) -> dict[str, Any]:
        folder, writer, summary = self._folder, sink.writer, sink.summary()
        late = reporting.late_warnings(job, summary.tallies)
        if summary.clipped and not self._config.output.window:
            late.append(
                f"{summary.clipped:,} voxels lay outside the estimated window, and were clipped. Set output.window."
            )
        self._warn(late)
        writer.finish(folder.partial)
        save_preview(folder.staged_path(PREVIEW), summary.axial, summary.coronal, summary.sagittal, job.grid)
        files = {CONFIG: as_toml(job.config).encode(errors="replace"), **writer.headers()}
        seconds = {**work.seconds, "total": time.perf_counter() - self._start}
        report = reporting.describe(job) | {
            "device": work.device,
            "device_name": work.device_name,
            "kernel": work.kernel,
            "alignment": record["alignment"],
            "repairs": reporting.repairs(job, summary.tallies),
            "values": writer.mapping() | {"clipped": summary.clipped},
            "warnings": record["warnings"] + late,
            "slabs": len(summary.tallies),
            "stage_seconds": {stage: round(value, 4) for stage, value in seconds.items()},
            "peak_memory_bytes": self._peak_bytes,
            "files": [writer.product, PREVIEW, *files],
            "slice_prefix": job.config.output.name,
            "fingerprint": record["fingerprint"],
        }
        self._log.add("Seconds: " + ", ".join(f"{stage} {value:.2f}" for stage, value in seconds.items()))
        self._log.add("The volume is whole.")
        folder.stage(files, report)
        folder.publish()
        return report

    def _hear(self, share: float) -> None:
        self._peak_bytes = max(self._peak_bytes, self._process.memory_info().rss)
        self._listener.progress(share)

    def _warn(self, warnings: list[str]) -> None:
        for warning in warnings:
            self._log.add(f"Warning: {warning}")
            self._listener.warning(warning)
        if warnings and self._options.strict:
            raise DataError(f"--strict makes a failure of this warning: {warnings[0]}")


def _bytes_under(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*"))


def _check_disk(needs: list[tuple[Path, int]]) -> None:
    for folder, _ in needs:
        needed = sum(size for other, size in needs if other.stat().st_dev == folder.stat().st_dev)
        if needed > (free := shutil.disk_usage(folder).free):
            raise ResourceError(
                f"the disk of {folder} has {size_text(free)} free, but the job needs {size_text(needed)}. "
                'Make room, choose another --output or --scratch, or set output.dtype = "uint16".'
            )
