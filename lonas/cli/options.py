"""Options that several commands share. None means "not given", so that files and presets can fill it."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from lonas.store.settings import Settings


def _option(panel: str, text: str, *names: str, metavar: str | None = None) -> Any:
    return Option(*names, help=text, rich_help_panel=panel, show_default=False, metavar=metavar)


def given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def settings_among(arguments: dict[str, Any]) -> dict[str, Any]:
    """Pick the settings that were given from a command's arguments. --pareto is a switch, not the setting."""
    return given(**{name: arguments.get(name) for name in Settings.model_fields if name != "pareto"})


Run = Annotated[
    Path | None, Argument(help="A run folder. Default: the latest in results/runs.", show_default=False)
]
RunOrGenome = Annotated[
    str | None, Argument(metavar="[RUN|GENOME]", help="Default: the latest run.", show_default=False)
]
Model = Annotated[Path, Argument(help="A model.safetensors, or the folder that holds it.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON, and nothing else, on standard output.")]
Seed = Annotated[int | None, Option(help="Default: 0.", show_default=False)]
Preset = Annotated[str | None, Option(help="'paper' is the article's protocol.", show_default=False)]
Config = Annotated[
    Path | None, Option(metavar="FILE.toml", help="Any settings. Flags win.", show_default=False)
]

Dataset = Annotated[
    str | None,
    _option("Data", "digits (default), cifar10, cifar100, imagenet16, an image folder or an .npz."),
]
DataDir = Annotated[str | None, _option("Data", "Data sets and caches. Default: $LONAS_DATA_DIR, or data.")]
ImageSize = Annotated[str | None, _option("Data", "N, or HEIGHTxWIDTH. Default: the images' own, up to 64.")]
Flips = Annotated[
    bool | None, _option("Data", "Mirror images. Default: on, except digits.", "--flips/--no-flips")
]
SkipDamaged = Annotated[bool | None, _option("Data", "Leave out unreadable images.", "--skip-damaged")]

Space = Annotated[str | None, _option("Space", "reg (default) or nasbench201.")]
Downsample = Annotated[str | None, _option("Space", "stride (default) or pool.")]
MinParams = Annotated[str | None, _option("Space", "Fewest parameters.", metavar="N")]
MaxParams = Annotated[str | None, _option("Space", "Most parameters, or 'none'. Default: 2M.", metavar="N")]
MaxMacs = Annotated[str | None, _option("Space", "Most multiply-adds for one image, like 30M.", metavar="N")]
MaxLatency = Annotated[float | None, _option("Space", "Most milliseconds for one image here.", metavar="MS")]
MinProduct = Annotated[int | None, _option("Space", "Smallest group × width. Default: 64.")]

Fitness = Annotated[str | None, _option("Scoring", "ntk (default) or blend.")]
Ntk = Annotated[str | None, _option("Scoring", "one-pass (default) or exact.")]
Draws = Annotated[int | None, _option("Scoring", "Batches for each score. Default: 3.")]
ScoringBatch = Annotated[int | None, _option("Scoring", "Images in each. Default: 32.")]

Population = Annotated[int | None, _option("Evolution", "Default: 40.")]
Generations = Annotated[int | None, _option("Evolution", "Rounds in all. Default: 50.")]
Tournaments = Annotated[
    int | None, _option("Evolution", "Tournaments a round, to feed more workers. Default: 1.")
]
Pareto = Annotated[bool, _option("Evolution", "Trade fitness against size with NSGA-II.", "--pareto")]
ParetoCost = Annotated[str | None, _option("Evolution", "The size for --pareto: params (default) or macs.")]
Screen = Annotated[int | None, _option("Evolution", "Breed N for each child, and score a predictor's pick.")]

Device = Annotated[str | None, _option("Hardware", "auto (default), cpu, cuda or cuda:N.")]
Workers = Annotated[int | None, _option("Hardware", "Scoring processes. Default: 1.")]
Threads = Annotated[int | None, _option("Hardware", "Threads of each. Default: an equal share of the cores.")]
Ray = Annotated[str | None, _option("Hardware", "A Ray cluster's address, or 'local'.", metavar="ADDRESS")]
