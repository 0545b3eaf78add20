"""search, resume and score."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from lonas.cli import options
from lonas.cli.fitting import finish_fit
from lonas.cli.options import Flags, only, with_settings
from lonas.cli.terminal import computing, out, print_json, running
from lonas.data.names import canonical_name
from lonas.report import records, text
from lonas.report.fits import FitResult
from lonas.report.subject import read_subject
from lonas.runs.run import default_fit_folder, default_folder, latest_of, latest_run
from lonas.settings.request import read_request
from lonas.spaces.registry import space_type_of
from lonas.validation import without_none


@with_settings(
    options.SEED,
    options.DATA,
    options.SPACE,
    options.RULES,
    options.BUDGET,
    options.EVOLUTION,
    options.SCORING,
    options.AIM,
    options.HARDWARE,
)
def search(
    flags: Flags,
    folder: Annotated[
        Path | None, Option("--out", metavar="RUN", help="Default: results/runs/DATASET-seedN.")
    ] = None,
    preset: options.Preset = None,
    config: options.Config = None,
    pareto: options.Pareto = None,
    pareto_cost: options.ParetoCost = None,
) -> None:
    """Search for a network, without training any."""
    flags |= without_none(pareto=pareto_cost or ("params" if pareto else None))
    with running(resumable=True):
        request = read_request(preset, config, flags)
    with computing(resumable=True):
        from lonas.searching.search import run_search

        out.print(text.folder_summary(read_subject(run_search(request, folder).folder)))


@with_settings(only(options.DATA, "data_dir"), options.HARDWARE)
def resume(
    flags: Flags,
    run: options.Run = None,
    generations: Annotated[int | None, Option(help="A new total. The added rounds are stage 3.")] = None,
    dataset: Annotated[str | None, Option(help="Where the same images are now, if they have moved.")] = None,
    fitness: Annotated[str | None, Option(metavar="MODULE:FUNCTION", help="Your own, again.")] = None,
) -> None:
    """Carry on a stopped search or fit, or extend a finished search."""
    with computing(resumable=True):
        from lonas.fitting.resuming import resume as carry_on

        result = carry_on(run or latest_run(), generations, dataset=dataset, fitness=fitness, **flags)
        if isinstance(result, FitResult):
            finish_fit(result, as_json=False)
        else:
            out.print(text.folder_summary(read_subject(result.folder)))


@with_settings(
    options.SEED,
    options.DATA,
    options.SPACE,
    options.NETWORK,
    options.SCORING,
    options.AIM,
    options.RUNTIME,
    options.HARDWARE,
)
def score(
    flags: Flags,
    genomes: Annotated[list[str], Argument(metavar="GENOME...")],
    as_json: options.AsJson = False,
    latency: Annotated[bool, Option("--latency", help="Also time one image on this device.")] = False,
    preset: options.Preset = None,
    config: options.Config = None,
) -> None:
    """Score genomes of any space as a search would, and rank them."""
    with computing():
        from lonas.searching.score import score_genomes

        spaces = {space_type_of(genome).name for genome in genomes}
        space = spaces.pop() if len(spaces) == 1 else None
        settings, training, fitness = read_request(preset, config, flags, space)
        results = score_genomes(genomes, settings, fitness, latency, training.epochs)
        scores = records.score_records(results, settings)
        print_json(scores) if as_json else out.print(text.score_table(scores, settings))


@with_settings(only(options.DATA, "dataset"), options.SEED)
def run_folder_name(flags: Flags) -> None:
    """Print the default run folder. The Makefile uses this."""
    with running():
        name, seed = canonical_name(flags.get("dataset", "digits")), flags.get("seed", 0)
        folders = default_folder(name, seed), default_fit_folder(name, seed)
        typer.echo(latest_of(folders) or folders[0])
