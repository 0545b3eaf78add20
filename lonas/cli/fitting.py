"""fit."""

import time
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from lonas.cli import options
from lonas.cli.options import Flags, only, with_settings
from lonas.cli.terminal import computing, out, print_json, running
from lonas.errors import LonasError
from lonas.fitting.request import read_fit_request
from lonas.report.fits import FitResult, fit_record, fit_summary
from lonas.report.fronts import front_summary
from lonas.runtime.progress import short_duration
from lonas.settings.fit import FitOptions
from lonas.validation import without_none


@with_settings(
    options.SEED,
    options.DATA | {"image_size": options.FIT_IMAGE_SIZE},
    {"space": options.FIT_SPACE},
    only(options.RULES, "donor"),
    options.BUDGET,
    options.FEW_LABELS,
    options.FIELD,
    only(options.TRAINING, "balance"),
    only(options.HARDWARE, "device", "threads"),
)
def fit(
    flags: Flags,
    path: Annotated[
        str | None, Argument(help="Your images. Default: the digits.", show_default=False)
    ] = None,
    duration: Annotated[
        str | None,
        Option(
            "--time",
            metavar="TIME",
            help=f"In all, like 90s or 2h. Default: {short_duration(FitOptions().time)}.",
            show_default=False,
        ),
    ] = None,
    folder: Annotated[
        Path | None, Option("--out", metavar="RUN", help="Default: results/runs/DATASET-fit-seedN.")
    ] = None,
    int8: Annotated[bool, Option("--int8", help="Quantise ONNX too. TFLite always is.")] = False,
    pareto: Annotated[
        bool, Option("--pareto", help="Make three models, down to one ten times as fast.")
    ] = False,
    c_header: options.CHeader = False,
    example: options.Example = None,
    as_json: options.AsJson = False,
    config: options.Config = None,
) -> None:
    """From images to a file for a device: search, train and export. Run it again to carry on."""
    began = time.monotonic()
    with running(resumable=True):
        if path and "dataset" in flags:
            raise LonasError("Give the images as PATH or as --dataset, not both.")
        own = without_none(
            dataset=path,
            time=duration,
            int8=int8 or None,
            c_header=c_header or None,
            example=example,
            pareto_front=pareto or None,
        )
        request = read_fit_request(config, flags | own)
    with computing(resumable=True):
        from lonas.fitting.run import run_fit

        finish_fit(run_fit(request, folder, began), as_json)


def finish_fit(result: FitResult, as_json: bool) -> None:
    summary = front_summary if result.front else fit_summary
    print_json(fit_record(result)) if as_json else out.print(summary(result))
    if not (result.beats_chance and result.within_limits):
        raise Exit(1)
