"""show, report and compare. They read files, and load torch only to measure on a data set."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from lonas.cli import options
from lonas.cli.options import Flags, only, with_settings
from lonas.cli.terminal import computing, err, out, print_json, running
from lonas.data.reading import LABELLING
from lonas.errors import LonasError
from lonas.report import records, text
from lonas.report.fits import fit_record
from lonas.report.fronts import front_result, front_summary, is_front
from lonas.report.subject import folder_or_latest, read_subject
from lonas.runs.run import RUNS, names_a_genome
from lonas.settings.fields import Settings
from lonas.spaces.registry import space_of, space_type_of
from lonas.spaces.rules import network_options, rules_of
from lonas.spaces.spec import NetworkSpec
from lonas.validation import validated


def _on_the_board(winner: tuple[str, NetworkSpec] | None, asked: Flags) -> records.Record:
    if not (asked and winner):
        return {}
    (genome, spec), settings = winner, validated(Settings, asked)
    spec = replace(spec, target=settings.target or spec.target, megahertz=settings.clock or spec.megahertz)
    return records.board_record(genome, space_of(genome, spec))


@with_settings(options.NETWORK, options.TARGET, options.CLOCK)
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
        asked = {name: flags.pop(name) for name in options.TARGET | options.CLOCK if name in flags}
        if source and names_a_genome(source):
            if as_csv:
                raise LonasError("--csv gives the history of a run, and this is a genome.")
            kind = space_type_of(source)
            own, like_tflite = network_options(rules_of(kind, flags)), kind.can_be_like_tflite
            space = kind(NetworkSpec(like_tflite=like_tflite, centred=not like_tflite, **own))
            genome = space.parse(source)
            board = _on_the_board((genome, space.spec), asked)
            shown = records.genome_record(genome, space) if as_json else text.genome_summary(genome, space)
        elif is_front(folder := folder_or_latest(source)):
            if as_csv:
                raise LonasError(f"--csv gives the history of one member, such as {folder / 'member-1'}.")
            front, board = front_result(folder), None
            shown = fit_record(front) if as_json else front_summary(front)
        else:
            subject = read_subject(source)
            if as_csv:
                typer.echo(records.folder_csv(subject), nl=False)
                return
            board = _on_the_board(subject.winner, asked)
            shown = records.folder_record(subject) if as_json else text.folder_summary(subject)
        if isinstance(shown, dict):
            print_json(shown | ({"board": board} if board else {}))
        else:
            out.print(f"{shown}\n\n{text.board_summary(board)}" if board else shown)


def report(run: options.Run = None) -> None:
    """Write a search or a training, live or finished, as one HTML page."""
    with running():
        from lonas.report.page import write_front_report, write_report

        if is_front(folder := folder_or_latest(run)):
            out.print(f"Saved {write_front_report(folder, front_result(folder))}")
        else:
            out.print(f"Saved {write_report(read_subject(run))}")


@with_settings(only(options.DATA, "data_dir", "skip_damaged", *LABELLING), options.DEVICE)
def compare(
    flags: Flags,
    runs: Annotated[list[Path], Argument(metavar="RUN...")],
    plot: Annotated[Path, Option("--out", metavar="F.png|F.svg|F.pdf", help="The plot.")] = RUNS
    / "compare.png",
    dataset: Annotated[
        str | None, Option(help="Measure them all on these images, less any that one trained on.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Put runs in one table, and plot their best fitness by scorings."""
    with computing() if dataset else running():
        from lonas.report import comparison

        subjects, tests = [read_subject(run) for run in runs], {}
        if dataset:
            from lonas.deploy.evaluate import evaluate_together

            trained = [each for each in subjects if each.training and each.training.summary]
            files = [export.path if (export := each.measured_export) else each.folder for each in trained]
            tests = dict(
                zip(
                    (each.folder for each in trained), evaluate_together(files, dataset, **flags), strict=True
                )
            )
        elif flags:
            raise LonasError(f"--{min(flags).replace('_', '-')} says how to measure, so it needs --dataset.")
        rows = [comparison.record_of(subject, tests.get(subject.folder)) for subject in subjects]
        plotted = comparison.write_plot(subjects, plot)
        print_json(rows) if as_json else out.print(comparison.table_of(rows))
        if not dataset and (difference := comparison.difference_in_tests(rows)):
            err.print(f"Warning: {difference}")
        (err if as_json else out).print(f"Saved {plot}" if plotted else "There are no scores to plot.")
