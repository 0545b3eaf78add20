"""search, resume, score and show."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from lonas.cli import options
from lonas.cli.options import given
from lonas.cli.terminal import computing, out, print_json, running
from lonas.data.names import canonical_name
from lonas.errors import LonasError
from lonas.report import records, text
from lonas.report.subject import read_subject
from lonas.space.genome import Genome
from lonas.space.layout import NetworkSpec
from lonas.store.config import checked, gather, split_training
from lonas.store.run import default_folder, latest_run, names_a_genome
from lonas.store.settings import Settings


def search(
    dataset: options.Dataset = None,
    data_dir: options.DataDir = None,
    image_size: options.ImageSize = None,
    flips: options.Flips = None,
    skip_damaged: options.SkipDamaged = None,
    folder: Annotated[
        Path | None, Option("--out", metavar="RUN", help="Default: results/runs/DATASET-seedN.")
    ] = None,
    seed: options.Seed = None,
    preset: options.Preset = None,
    config: options.Config = None,
    space: options.Space = None,
    min_params: options.MinParams = None,
    max_params: options.MaxParams = None,
    max_macs: options.MaxMacs = None,
    max_latency: options.MaxLatency = None,
    min_product: options.MinProduct = None,
    downsample: options.Downsample = None,
    population: options.Population = None,
    generations: options.Generations = None,
    tournaments: options.Tournaments = None,
    pareto: options.Pareto = False,
    pareto_cost: options.ParetoCost = None,
    screen: options.Screen = None,
    fitness: options.Fitness = None,
    ntk: options.Ntk = None,
    draws: options.Draws = None,
    batch_size: options.ScoringBatch = None,
    device: options.Device = None,
    workers: options.Workers = None,
    threads: options.Threads = None,
    ray: options.Ray = None,
) -> None:
    """Search for a network, without training any."""
    flags = options.settings_among(locals()) | given(pareto=pareto_cost or ("params" if pareto else None))
    with computing(resumable=True):
        settings = gather(preset, config, flags)
        checked(Settings, split_training(settings)[0])
        from lonas.api.search import search as run_search

        _print_run(run_search(out=folder, **settings).folder)


def resume(
    run: options.Run = None,
    generations: Annotated[int | None, Option(help="A new total. The added rounds are stage 3.")] = None,
    dataset: Annotated[str | None, Option(help="Where the same images are now, if they have moved.")] = None,
    data_dir: options.DataDir = None,
    device: options.Device = None,
    workers: options.Workers = None,
    threads: options.Threads = None,
    ray: options.Ray = None,
) -> None:
    """Carry on a stopped search, or extend a finished one."""
    flags = options.settings_among(locals())
    with computing(resumable=True):
        from lonas.api.search import resume as resume_search

        _print_run(resume_search(run or latest_run(), **flags).folder)


def _print_run(folder: Path) -> None:
    out.print(text.folder_summary(read_subject(folder)))


def score(
    genomes: Annotated[list[str], Argument(metavar="GENOME...")],
    as_json: options.AsJson = False,
    latency: Annotated[bool, Option("--latency", help="Also time one image on this device.")] = False,
    seed: options.Seed = None,
    preset: options.Preset = None,
    config: options.Config = None,
    dataset: options.Dataset = None,
    data_dir: options.DataDir = None,
    image_size: options.ImageSize = None,
    flips: options.Flips = None,
    skip_damaged: options.SkipDamaged = None,
    space: options.Space = None,
    downsample: options.Downsample = None,
    fitness: options.Fitness = None,
    ntk: options.Ntk = None,
    draws: options.Draws = None,
    batch_size: options.ScoringBatch = None,
    device: options.Device = None,
    workers: options.Workers = None,
    threads: options.Threads = None,
    ray: options.Ray = None,
) -> None:
    """Score genomes as a search would, and rank them."""
    flags = options.settings_among(locals())
    with computing():
        from lonas.api.score import score_genomes

        implied = {"space": "nasbench201"} if genomes[0].strip().startswith("|") else {}
        settings = checked(Settings, implied | split_training(gather(preset, config, flags))[0])
        candidates, latencies = score_genomes(genomes, settings, latency)
        merits = settings.ranking.merits(list({each.genome: each for each in candidates}.values()))
        # A failed genome ranks below every other.
        ranks = [
            1 + sum(merit > merits.get(each.genome, -float("inf")) for merit in merits.values())
            for each in candidates
        ]
        if as_json:
            print_json(
                [
                    records.score_record(*pair, settings.ntk, latencies)
                    for pair in zip(candidates, ranks, strict=True)
                ]
            )
        else:
            out.print(text.candidate_table(candidates, ranks, settings.ntk, "rank", latencies))


def show(
    source: options.RunOrGenome = None,
    as_json: options.AsJson = False,
    as_csv: Annotated[bool, Option("--csv", help="Print a run's history as CSV.")] = False,
    downsample: options.Downsample = None,
) -> None:
    """Describe a search or a training, live or finished, or a genome (for 3×32×32 images and ten classes)."""
    with running():
        if as_json and as_csv:
            raise LonasError("Give --json or --csv, not both.")
        if source and names_a_genome(source):
            if as_csv:
                raise LonasError("--csv gives the history of a run, and this is a genome.")
            spec = NetworkSpec(downsample=checked(Settings, given(downsample=downsample)).downsample)
            record = records.genome_record(Genome.parse(source), spec)
            print_json(record) if as_json else out.print(text.genome_summary(record))
            return
        subject = read_subject(source)
        if as_json:
            print_json(records.folder_record(subject))
        elif as_csv:
            rows = (
                records.history_csv(subject.search)
                if subject.search
                else records.curve_csv(subject.trainings[0])
            )
            typer.echo(rows, nl=False)
        else:
            out.print(text.folder_summary(subject))


def report(run: options.Run = None) -> None:
    """Write a search or a training, live or finished, as one HTML page."""
    with running():
        from lonas.report.page import write_report

        out.print(f"Saved {write_report(read_subject(run))}")


def run_folder_name(dataset: options.Dataset = None, seed: options.Seed = None) -> None:
    """Print the default run folder. The Makefile uses this."""
    with running():
        typer.echo(default_folder(canonical_name(dataset or "digits"), seed or 0))
