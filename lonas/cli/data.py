"""data."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from lonas.cli import options
from lonas.cli.options import Flags, with_settings
from lonas.cli.terminal import computing, out, print_json
from lonas.data.reading import Reading
from lonas.errors import LonasError
from lonas.report.data import data_record, data_summary
from lonas.runs.run import RUNS, name_in_folders
from lonas.settings.fields import DataSettings
from lonas.settings.request import with_absolute_paths
from lonas.validation import validated


@with_settings(options.DATA)
def data(
    flags: Flags,
    path: Annotated[
        str | None, Argument(help="A folder, a label file, an .npz or a built-in name.", show_default=False)
    ] = None,
    sheet: Annotated[
        Path | None, Option("--out", metavar="F.png", help="The contact sheet. Default: in results/runs.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Show what lonas would read: splits, classes, sizes, values, warnings and a contact sheet."""
    with computing():
        from lonas.data.sheet import write_groups, write_sheet
        from lonas.loading import quietly_read

        if (path is None) == ("dataset" not in flags):
            raise LonasError("Give the images either as PATH or as --dataset.")
        settings = with_absolute_paths(validated(DataSettings, {"dataset": path} | flags))
        # It could replace an image there, or become one.
        if sheet and sheet.resolve().is_relative_to(Path(settings.dataset).resolve()):
            raise LonasError(f"--out {sheet} is inside the data set. Put it elsewhere.")
        found = quietly_read(settings, Reading())
        write_sheet(found, sheet := sheet or RUNS / f"{name_in_folders(settings.dataset)}-images.png")
        has_groups = write_groups(found, groups := sheet.with_stem(f"{sheet.stem}-groups"))
        if as_json:
            sheets = {"contact_sheet": str(sheet), "groups_sheet": str(groups) if has_groups else None}
            print_json(data_record(found) | sheets)
        else:
            saved = f"Saved {sheet}, with the images as the network will see them"
            out.print(f"{data_summary(found)}\n{saved}{f', and {groups}, with the groups' * has_groups}.")
