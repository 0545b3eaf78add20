"""data."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from lonas.cli import options
from lonas.cli.options import Flags, only, with_settings
from lonas.cli.terminal import computing, out, print_json
from lonas.data.reading import Reading
from lonas.errors import LonasError
from lonas.report.data import data_record, data_summary
from lonas.runs.run import RUNS, name_in_folders
from lonas.settings.fields import DataSettings
from lonas.settings.request import with_absolute_paths
from lonas.validation import validated


@with_settings(
    only(options.DATA, "data_dir", "image_size", "skip_damaged", "channels", "label_column", "near_copies")
)
def data(
    flags: Flags,
    dataset: Annotated[
        str, Argument(metavar="PATH", help="A folder, a label file, an .npz or a built-in name.")
    ],
    sheet: Annotated[
        Path | None, Option("--out", metavar="F.png", help="The contact sheet. Default: in results/runs.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Show what lonas would read: splits, classes, sizes, values, warnings and a contact sheet."""
    with computing():
        from lonas.data.sheet import write_sheet
        from lonas.loading import quietly_read

        settings = with_absolute_paths(validated(DataSettings, flags | {"dataset": dataset}))
        # It could replace an image there, or become one.
        if sheet and sheet.resolve().is_relative_to(Path(settings.dataset).resolve()):
            raise LonasError(f"--out {sheet} is inside the data set. Put it elsewhere.")
        found = quietly_read(settings, Reading())
        write_sheet(found, sheet := sheet or RUNS / f"{name_in_folders(settings.dataset)}-images.png")
        if as_json:
            print_json(data_record(found) | {"contact_sheet": str(sheet)})
        else:
            out.print(f"{data_summary(found)}\nSaved {sheet}, with the images as the network will see them.")
