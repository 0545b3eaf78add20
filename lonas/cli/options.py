"""Options, each declared once. A command takes whole groups of them through `with_settings`."""

import copy
import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, get_args

from typer import Argument, Option

from lonas.boards.targets import ANY, DEFAULT_MEGAHERTZ, TARGETS, TIMED
from lonas.costs.budget import limit_settings
from lonas.costs.kinds import COSTS, Cost
from lonas.data.augment.kinds import KINDS
from lonas.fitness.registry import known_fitnesses
from lonas.settings.fields import Settings
from lonas.settings.recipe import AUTO, RECIPES, TrainingSettings
from lonas.spaces.registry import OWN_SPACES
from lonas.spaces.spec import FROM_RULES
from lonas.validation import without_none

# From the name of a setting to the annotation of its option.
Group = dict[str, Any]
Flags = dict[str, Any]
Command = Callable[..., None]


def _with_its_default(name: str, annotation: Any) -> Any:
    """A flag that is not typed stays None, so that a file can set it. Its help has the default."""
    field = (Settings.model_fields | TrainingSettings.model_fields).get(name)
    if not field or annotation is FIT_SPACE or field.default is None or field.default is False:
        return annotation
    kind, option = get_args(annotation)
    option = copy.copy(option)
    option.help += f" Default: {'on' if field.default is True else field.default}."
    return Annotated[kind, option]


def with_settings(*groups: Group) -> Callable[[Command], Command]:
    """Add the groups' options to a command. Those that the user typed reach it as its argument `flags`."""
    options = {
        name: _with_its_default(name, annotation) for group in groups for name, annotation in group.items()
    }

    def decorate(command: Command) -> Command:
        @wraps(command)
        def collecting(**arguments: Any) -> None:
            flags = without_none(**{name: arguments.pop(name) for name in options})
            command(flags, **arguments)

        own = list(inspect.signature(command).parameters.values())[1:]
        added = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
            for name, annotation in options.items()
        ]
        collecting.__signature__ = inspect.Signature(own + added)  # type: ignore[attr-defined]
        collecting.__annotations__ = {each.name: each.annotation for each in own + added}
        return collecting

    return decorate


def only(group: Group, *names: str) -> Group:
    return {name: group[name] for name in names}


def _option(kind: type, panel: str | None, text: str, *names: str, metavar: str | None = None) -> Any:
    return Annotated[
        kind | None, Option(*names, help=text, rich_help_panel=panel, show_default=False, metavar=metavar)
    ]


def _limit(name: str, cost: Cost) -> Any:
    if name.startswith("min"):
        return _option(str, "Budget", f"Fewest {cost.meaning}.", metavar="N")
    default = (
        f", or 'none'. Default: {cost.format(cost.default_limit)}"
        if cost.default_limit
        else f", like {cost.example}"
    )
    return _option(str, "Budget", f"Most {cost.meaning}{default}.", metavar="N")


Run = Annotated[
    Path | None, Argument(help="A run folder. Default: the latest in results/runs.", show_default=False)
]
RunOrGenome = Annotated[
    str | None, Argument(metavar="[RUN|GENOME]", help="Default: the latest run.", show_default=False)
]
Model = Annotated[Path, Argument(help="A model's file, or the folder that holds it.")]
CHeader = Annotated[bool, Option("--c-header", help="Also write the TFLite file as a C array.")]
Example = Annotated[
    str | None,
    Option(
        metavar="arduino|esp-idf",
        help="Also write a project for an ESP32-S3 camera board.",
        show_default=False,
    ),
]
AsJson = Annotated[bool, Option("--json", help="Print JSON, and nothing else, on standard output.")]
Preset = Annotated[str | None, Option(help="'paper' is the LoNAS paper's protocol.", show_default=False)]
Config = Annotated[
    Path | None, Option(metavar="FILE.toml", help="Any settings. Flags win.", show_default=False)
]

SEED: Group = {"seed": _option(int, None, "Decides every random choice.")}
DATA: Group = {
    "dataset": _option(str, "Data", "digits, cifar10, cifar100, imagenet16, an image folder or an .npz."),
    "data_dir": _option(str, "Data", "Data sets and caches. Default: $LONAS_DATA_DIR, or data."),
    "image_size": _option(str, "Data", "N, or HEIGHTxWIDTH. Default: the images' own, up to 64."),
    "flips": _option(bool, "Data", "Mirror images. Default: as suits the data.", "--flips/--no-flips"),
    "augment": _option(
        str, "Data", f"auto, none, or some of {','.join(KINDS)}. With auto, those that keep the labels."
    ),
    "skip_damaged": _option(bool, "Data", "Leave out unreadable images.", "--skip-damaged"),
    "channels": _option(int, "Data", "Grey or colour. Default: 1 if all images are grey.", metavar="1|3"),
    "label_column": _option(str, "Data", "The label file's column of classes.", metavar="NAME"),
    "name_pattern": _option(
        str, "Data", "Finds (?P<label>...) or (?P<group>...) in each file's name.", metavar="REGEX"
    ),
    "keep_all_classes": _option(
        bool, "Data", "Take names like no_label and NaN as classes.", "--keep-all-classes"
    ),
    "group_column": _option(str, "Data", "The label file's column of things that were shot.", metavar="NAME"),
    "near_copies": _option(
        bool,
        "Data",
        "Keep near duplicates on one side of each split.",
        "--near-copies/--no-near-copies",
    ),
}
SPACE: Group = {"space": _option(str, "Space", f"{', '.join(OWN_SPACES)}, or an installed one.")}
FIT_SPACE = _option(str, "Space", "auto, lean or pretrained. With auto, it takes a donor where one suits.")
FIT_IMAGE_SIZE = _option(str, "Data", "N, or HEIGHTxWIDTH. Default: what suits the photos, limits and time.")
RULES: Group = {
    name: _option(str, "Space", rule.description)
    for space in OWN_SPACES.values()
    for name, rule in space.Rules.model_fields.items()
    if rule.description
}
NETWORK = only(RULES, *FROM_RULES)
LIMITS: Group = {name: _limit(name, cost) for name, cost in limit_settings().items()}
RUNTIME: Group = {"runtime": _option(str, "Budget", "Where latency is timed: eager, onnx or tflite.")}
TARGET: Group = {"target": _option(str, "Budget", f"The board: {ANY}, {', '.join(TARGETS)}.")}
CLOCK: Group = {
    "clock": _option(str, "Budget", f"The board's. Default: {DEFAULT_MEGAHERTZ:g}.", metavar="MHZ")
}
BUDGET: Group = (
    LIMITS
    | TARGET
    | CLOCK
    | {
        "max_latency": _option(
            float, "Budget", f"Most milliseconds for one image, here or on a {TIMED}.", metavar="MS"
        ),
        "format": _option(str, "Budget", "onnx or tflite. Default: tflite for a board."),
        **RUNTIME,
    }
)
EVOLUTION: Group = {
    "population": _option(int, "Evolution", "Genomes alive at once."),
    "generations": _option(int, "Evolution", "Rounds in all."),
    "tournaments": _option(int, "Evolution", "Tournaments a round, to feed more workers."),
    "screen": _option(int, "Evolution", "Breed N for each child, and score the most promising."),
}
Pareto = _option(bool, "Evolution", "Trade fitness against size with NSGA-II.", "--pareto")
ParetoCost = _option(str, "Evolution", f"The size for --pareto: {', '.join(COSTS)}. Default: params.")
SCORING: Group = {
    "fitness": _option(
        str,
        "Scoring",
        f"{', '.join(known_fitnesses())}, or module:function. A space may have its own default.",
    ),
    "ntk": _option(str, "Scoring", "one-pass or exact."),
    "draws": _option(int, "Scoring", "Batches for each score. A fitness may want fewer."),
    "batch_size": _option(int, "Scoring", "Images in each."),
}
AIM: Group = {"epochs": _option(int, "Scoring", "The training that learned aims at. Default: a long one.")}
TRAINING: Group = {
    "recipe": _option(str, "Training", f"{AUTO}, {', '.join(RECIPES)}."),
    "epochs": _option(int, "Training", "Default: what suits the recipe and the data."),
    "train_batch_size": _option(
        int, "Training", "Or --batch-size. Default: the recipe's.", "--train-batch-size", "--batch-size"
    ),
    "learning_rate": _option(float, "Training", "Default: the recipe's."),
    "weight_decay": _option(float, "Training", "Default: the recipe's."),
    "balance": _option(bool, "Training", "Draw every class equally often.", "--balance/--no-balance"),
    "validation": _option(str, "Training", "Validate on this share of the training images.", metavar="SHARE"),
    "compile": _option(
        bool, "Training", "torch.compile. Default: for long schedules.", "--compile/--no-compile"
    ),
}
FEW_LABELS: Group = {
    "init": _option(str, "Few labels", "Fine-tune this earlier lonas model.", metavar="MODEL"),
    "teacher": _option(str, "Few labels", "Distil from a timm model, downloading it.", metavar="NAME|FOLDER"),
    "unlabelled": _option(
        str, "Few labels", "More images, which the teacher or donor labels.", metavar="DIR"
    ),
}
FIELD: Group = {
    "negatives": _option(
        str, "In the field", "Images of none of the classes, such as the empty scene.", metavar="DIR"
    ),
    "recall": _option(
        str, "In the field", "Set a threshold that finds this share of a class.", metavar="CLASS=95%"
    ),
}
DEVICE: Group = {"device": _option(str, "Hardware", "auto, cpu, cuda or cuda:N.")}
HARDWARE: Group = DEVICE | {
    "workers": _option(int, "Hardware", "Scoring processes."),
    "threads": _option(int, "Hardware", "Threads of each. Default: an equal share of the cores."),
    "ray": _option(str, "Hardware", "A Ray cluster's address, or 'local'.", metavar="ADDRESS"),
}
