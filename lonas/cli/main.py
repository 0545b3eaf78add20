"""The `lonas` command."""

import typer

from lonas.cli import models, searching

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
    models.evaluate,
):
    app.command()(command)
app.command("folder", hidden=True)(searching.run_folder_name)


def main() -> None:
    app(prog_name="lonas")
