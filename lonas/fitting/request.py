"""From a caller's arguments to what `fit` is asked for."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lonas.boards.targets import target_for_an_example
from lonas.costs.budget import limit_settings
from lonas.deploy.formats import require_format
from lonas.errors import LonasError, unknown
from lonas.runs.plan import FitPlan, FitRequest
from lonas.settings.config import configuration_of, merge_sources, settings_for
from lonas.settings.fields import (
    SPACE_FOR_DEVICES,
    SPACE_WITH_A_DONOR,
    DataSettings,
    Settings,
    has_device_limit,
    is_for_a_board,
)
from lonas.settings.fit import FitOptions
from lonas.settings.recipe import AUTO
from lonas.settings.request import with_absolute_paths
from lonas.spaces.registry import space_named, space_names
from lonas.validation import validated

_OTHERS = (
    "max_latency",
    "runtime",
    "format",
    "target",
    "clock",
    "seed",
    "device",
    "threads",
    "balance",
    "weight_decay",
    "recall",
)
_SPACES = AUTO, SPACE_FOR_DEVICES, SPACE_WITH_A_DONOR
# `fit` sets these itself, so their defaults say nothing of a request.
_PLANNED = ("recipe", "draws", "screen")
# These may change when a fit carries on. The data is known by its fingerprint, and not by its place.
OF_THIS_MACHINE = {"device", "threads", "data_dir", "dataset"}


def of_this_machine(settings: Settings) -> dict[str, Any]:
    return {name: getattr(settings, name) for name in OF_THIS_MACHINE}


def _absolute(path: Any) -> Any:
    """A teacher's name on the hub is no path."""
    return (
        str(Path(path).expanduser().absolute())
        if path and Path(path).expanduser().exists()
        else path and str(path)
    )


def _space_of(own: Mapping[str, Any], rules: list[str]) -> str:
    """A donor or a rule names its space."""
    if (named := str(own["space"]).strip().lower()) not in _SPACES:
        raise unknown("space for fit", named, _SPACES, lists_all=True)
    meant = {
        named,
        SPACE_WITH_A_DONOR if own.get("donor") else AUTO,
        SPACE_FOR_DEVICES if rules else AUTO,
    } - {AUTO}
    if len(meant) > 1:
        raise LonasError(
            f"A donor is for --space {SPACE_WITH_A_DONOR}, and rules such as depth are for "
            f"--space {SPACE_FOR_DEVICES}."
        )
    return meant.pop() if meant else AUTO


def read_fit_request(config: str | Path | None, arguments: Mapping[str, Any]) -> FitRequest:
    rules = space_named(SPACE_FOR_DEVICES).Rules.model_fields
    known = [*FitOptions.model_fields, *DataSettings.model_fields, *limit_settings(), *_OTHERS, *rules]

    def takes(name: str, value: Any) -> bool:
        is_for_search = name == "space" and str(value).strip().lower() in {*space_names()} - {*_SPACES}
        return name in known and not is_for_search

    values = merge_sources(None, settings_for("fit", config, takes), arguments, AUTO)
    for name in values:
        if name not in known:
            raise unknown("setting for fit", name, known)
    own = {name: values.pop(name) for name in FitOptions.model_fields if name in values}
    own |= {
        name: _absolute(own[name])
        for name in own.keys() & {"init", "teacher", "unlabelled", "negatives", "donor"}
    }
    own["space"] = _space_of(own, [name for name in values if name in rules])
    values["space"] = SPACE_FOR_DEVICES  # The plan decides whether a donor takes its place.
    if own.get("example"):
        values["target"], own["c_header"] = target_for_an_example(values.get("target")), True
    is_tflite = is_for_a_board(values) or (own.get("c_header") and not values.get("format"))
    values["format"] = "tflite" if is_tflite else values.get("format") or "onnx"
    own["int8"] = own.get("int8") or is_tflite or has_device_limit(values)
    require_format(str(values["format"]).strip().lower())
    settings, training = configuration_of(said := {"runtime": values["format"]} | values)
    options = validated(FitOptions, own)
    if options.pareto_front and options.init:
        raise LonasError(
            "--pareto searches for its networks, and --init keeps the earlier model's. Give one of them."
        )
    if options.c_header and not is_tflite:
        raise LonasError("--c-header and --example are for TFLite Micro, so they need --format tflite.")
    return FitRequest(options=options, settings=with_absolute_paths(settings), training=training, said=said)


def differences(asked: FitRequest, stored: FitPlan) -> list[str]:
    def flat(request: FitRequest) -> dict[str, Any]:
        return {name: value for part in request.model_dump().values() for name, value in part.items()}

    earlier = flat(stored.request)
    return ["space"] * (asked.options.space not in (AUTO, stored.members[0].settings.space)) + [
        name
        for name, value in flat(asked).items()
        if name not in (*OF_THIS_MACHINE, *_PLANNED) and earlier[name] != value
    ]
