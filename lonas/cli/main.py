"""The `lonas` command."""

import sys

import typer

from lonas.cli import models, predictors, searching

app = typer.Typer(
    help="Find a small, accurate image classifier without training the candidates.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    searching.search,
    searching.resume,
    models.retrain,
    searching.score,
    searching.show,
    searching.report,
    models.evaluate,
    models.predict,
    models.export,
    predictors.encode,
):
    app.command()(command)
app.add_typer(predictors.app, name="predictor")
app.command("folder", hidden=True)(searching.run_folder_name)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):  # A file's name may hold anything.
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    app(prog_name="lonas")
