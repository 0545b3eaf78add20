"""encode, and the predictor commands."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from lonas.cli import options
from lonas.cli.terminal import computing, out, print_json, running
from lonas.predictor.families import family_of
from lonas.report import tables
from lonas.validation import without_none

app = typer.Typer(help="Predict the scores of architectures from a few known ones.", no_args_is_help=True)

Table = Annotated[Path, Argument(help="A CSV of architectures. docs/predictors.md has the format.")]
Score = Annotated[
    str | None, Option(metavar="COLUMN", help="Default: score, a validation accuracy, or fitness.")
]
Direction = Annotated[
    bool | None, Option("--lower-is-better/--higher-is-better", help="Default: by the column's name.")
]
Encoder = Annotated[Path | None, Option(metavar="FILE", help="From pretrain. Default: random weights.")]
Output = Annotated[Path, Option("--out", metavar="F.safetensors")]
Epochs = Annotated[int | None, Option(min=1)]
LearningRate = Annotated[float | None, Option(min=1e-9, max=1)]


def encode(
    arch: Annotated[str, Argument(help="A NAS-Bench-201 string, a Reg genome, or ADJACENCY:OPS for 101.")],
    as_json: options.AsJson = False,
) -> None:
    """Print an architecture's paths and its position-aware path-based encoding."""
    with running():
        family = family_of(arch)
        arch = family.parse(arch)
        paths, bits = family.paths(arch), "".join(map(str, family.encode([arch])[0]))
        if as_json:
            print_json({"arch": arch, "space": family.name, "paths": paths, "bits": bits})
            return
        out.print(f"{arch}\nThe bits of a slot: {', '.join(family.operations)}")
        for number, path in enumerate(paths, 1):
            out.print(f"Path {number}: {' → '.join(['input', *map(str, path), 'output'])}")
        if not paths:
            out.print("No path leads from input to output.")
        out.print(f"{len(bits)} bits: {bits}")


@app.command()
def pretrain(
    source: Annotated[str, Argument(metavar="TABLE|SPACE", help="A CSV, 'nasbench201' or 'reg'.")],
    path: Output,
    method: Annotated[str, Option(help="ss-ccl or ss-rl.")] = "ss-ccl",
    preset: Annotated[str | None, Option(help="'paper' is the authors' schedule.")] = None,
    epochs: Epochs = None,
    cells_per_epoch: Annotated[int | None, Option(help="Default: all, up to 20,000.")] = None,
    batch_size: int | None = None,
    anchors: Annotated[int | None, Option(help="In each batch of ss-ccl.")] = None,
    learning_rate: LearningRate = None,
    seed: int = 0,
) -> None:
    """Pre-train an encoder without labels. Run it again to carry on."""
    changes = without_none(
        epochs=epochs, cells_per_epoch=cells_per_epoch, batch_size=batch_size, anchors=anchors
    )
    changes |= without_none(learning_rate=learning_rate, seed=seed)
    with computing(resumable=True):
        from lonas.predictor.commands import pretrain_encoder

        header = pretrain_encoder(source, path, method, preset, **changes)
        out.print(
            f"Saved {path}: {header.cells:,} {header.space} architectures, loss {header.losses[-1]:.4g}."
        )


@app.command()
def fit(
    table: Table,
    path: Output,
    score: Score = None,
    lower: Direction = None,
    encoder: Encoder = None,
    epochs: Epochs = None,
    learning_rate: LearningRate = None,
    seed: int = 0,
) -> None:
    """Fit a predictor to a table's scores."""
    with computing():
        from lonas.predictor.commands import fit_predictor

        schedule = without_none(epochs=epochs, learning_rate=learning_rate)
        column, labels = fit_predictor(table, path, score, lower, encoder, seed, **schedule)
        out.print(f"Saved {path}: fitted to the {column} of {labels:,} architectures.")


@app.command()
def rank(
    predictor: Annotated[Path, Argument(help="From fit.")],
    table: Table,
    top: Annotated[int | None, Option(min=1, help="Default: all.")] = None,
    as_json: options.AsJson = False,
) -> None:
    """List a table's architectures, best predicted first. It needs no scores."""
    with computing():
        from lonas.predictor.commands import rank_table

        ranked = list(enumerate(rank_table(predictor, table)[:top], 1))
        if as_json:
            print_json(
                [{"rank": place, "arch": arch, "prediction": value} for place, (arch, value) in ranked]
            )
        else:
            rows = [[place, f"{value:.3f}", arch] for place, (arch, value) in ranked]
            typer.echo(tables.table(["rank", "prediction", "architecture"], rows))


@app.command()
def search(
    table: Table,
    method: Annotated[str, Option(help="npenas, npenas-fixed, evolution or random.")] = "npenas",
    queries: Annotated[int | None, Option(help="Default: 100, or 150 on NAS-Bench-101.")] = None,
    score: Score = None,
    lower: Direction = None,
    encoder: Encoder = None,
    seed: int = 0,
    path: Annotated[
        Path | None, Option("--out", metavar="F.json", help="A checkpoint to carry on from.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Search a table, learning one score with each query."""
    with computing(resumable=path is not None):
        from lonas.predictor.commands import search_table

        result = search_table(
            table,
            score,
            lower,
            encoder,
            path,
            **without_none(method=method.lower(), queries=queries, seed=seed),
        )
        figures = {result.score: result.history[result.best], **result.test}
        if as_json:
            history = [{"arch": arch, result.score: value} for arch, value in result.history.items()]
            print_json(
                {"selected_on": result.score, "best": {"arch": result.best, **figures}, "history": history}
            )
        else:
            out.print(f"Best of {len(result.history)} queries, by {result.score}: {result.best}")
            out.print(", ".join(f"{name} {value:g}" for name, value in figures.items()))
