"""show, report and compare. They read files, and never load torch."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from lonas.cli import options
from lonas.cli.options import Flags, with_settings
from lonas.cli.terminal import err, out, print_json, running
from lonas.errors import LonasError
from lonas.report import records, text
from lonas.report.subject import read_subject
from lonas.runs.run import RUNS, names_a_genome
from lonas.spaces.registry import space_type_of
from lonas.spaces.rules import network_options, rules_of
from lonas.spaces.spec import NetworkSpec


@with_settings(options.NETWORK)
def show(
    flags: Flags,
    source: options.RunOrGenome = None,
    as_json: options.AsJson = False,
    as_csv: Annotated[
        bool, Option("--csv", help="Print a search's history, or a lone training's epochs.")
    ] = False,
) -> None:
    """Describe a search or a training, live or finished, or a genome (for 3×32×32 images and ten classes)."""
    with running():
        if as_json and as_csv:
            raise LonasError("Give --json or --csv, not both.")
        if source and names_a_genome(source):
            if as_csv:
                raise LonasError("--csv gives the history of a run, and this is a genome.")
            kind = space_type_of(source)
            space = kind(NetworkSpec(**network_options(rules_of(kind, flags))))
            genome = space.parse(source)
            print_json(records.genome_record(genome, space)) if as_json else out.print(
                text.genome_summary(genome, space)
            )
            return
        subject = read_subject(source)
        if as_json:
            print_json(records.folder_record(subject))
        elif as_csv:
            typer.echo(records.folder_csv(subject), nl=False)
        else:
            out.print(text.folder_summary(subject))


def report(run: options.Run = None) -> None:
    """Write a search or a training, live or finished, as one HTML page."""
    with running():
        from lonas.report.page import write_report

        out.print(f"Saved {write_report(read_subject(run))}")


def compare(
    runs: Annotated[list[Path], Argument(metavar="RUN...")],
    plot: Annotated[Path, Option("--out", metavar="F.png|F.svg|F.pdf", help="The plot.")] = RUNS
    / "compare.png",
    as_json: options.AsJson = False,
) -> None:
    """Put runs in one table, and plot their best fitness by scorings."""
    with running():
        from lonas.report import comparison

        subjects = [read_subject(run) for run in runs]
        rows = [comparison.record_of(subject) for subject in subjects]
        plotted = comparison.write_plot(subjects, plot)
        print_json(rows) if as_json else out.print(comparison.table_of(rows))
        (err if as_json else out).print(f"Saved {plot}" if plotted else "There are no scores to plot.")
