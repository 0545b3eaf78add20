"""The `lonas` command."""

import sys
from collections.abc import Callable
from typing import Annotated

import typer

from lonas import __version__
from lonas.cli import data, fitting, models, predictors, reading, searching
from lonas.cli.terminal import command_flags

app = typer.Typer(
    help="Find a small, accurate image classifier without training the candidates.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
PANELS: dict[str, tuple[Callable[..., None], ...]] = {
    "Start here": (fitting.fit, searching.search, searching.resume, models.retrain),
    "Use a model": (models.predict, models.evaluate, models.export),
    "Look at data and runs": (data.data, reading.show, reading.report, reading.compare),
    "Research": (searching.score, predictors.encode),
}
for panel, commands in PANELS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)
app.add_typer(predictors.app, name="predictor", rich_help_panel="Research")
app.command("folder", hidden=True)(searching.run_folder_name)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"lonas {__version__}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print it and exit.")
    ] = False,
) -> None:
    command = getattr(context.command, "commands", {})[context.invoked_subcommand]
    command_flags.clear()
    command_flags.update(flag for each in command.params for flag in (*each.opts, *each.secondary_opts))


def main() -> None:
    for stream in (sys.stdout, sys.stderr):  # A file's name may hold anything.
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    app(prog_name="lonas")
