"""The files of a result that are for people: preview.png and report.html."""

import os

from fdkcli.io.files.own_output import CONFIG, PAGES, PREVIEW
from fdkcli.io.volumes.writer import Writer
from fdkcli.report.page.result import Pictures
from fdkcli.report.pictures import save_preview
from fdkcli.run.folder import OutputFolder
from fdkcli.run.folder_sink import Written
from fdkcli.system.tasks import Tasks
from fdkcli.system.workers import Workers


def page_name(folder: OutputFolder) -> str:
    usual, other = PAGES
    is_ours = usual in (folder.result() or {}).get("files", ())
    return usual if is_ours or not os.path.lexists(folder.path / usual) else other


def names_in_result(folder: OutputFolder, writer: Writer) -> list[str]:
    """At the top of the folder, besides the report and the log."""
    return [writer.product, CONFIG, PREVIEW, page_name(folder), *writer.headers()]


def draw(folder: OutputFolder, writer: Writer, written: Written, tasks: Tasks) -> Pictures:
    """Stages the preview, and meanwhile makes the page's pictures."""
    cuts = written.axial, written.coronal, written.sagittal
    with Workers(tasks.threads, 1) as beside:
        preview = beside.submit(save_preview, folder.staged_path(PREVIEW), *cuts, writer.grid)
        pictures = Pictures.of(written.samples, writer.grid, writer.encoding, tasks)
        preview.result()
    return pictures
