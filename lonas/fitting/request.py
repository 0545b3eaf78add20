"""From a caller's arguments to what `fit` is asked for."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lonas.budget import limit_settings
from lonas.deploy.formats import require_format
from lonas.errors import LonasError, unknown
from lonas.runs.plan import FitOptions, FitRequest
from lonas.settings.config import configuration_of, merge_sources
from lonas.settings.fields import SPACE_FOR_DEVICES, DataSettings, Settings, has_device_limit, is_for_a_board
from lonas.settings.request import with_absolute_paths
from lonas.spaces.registry import space_named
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
)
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


def read_fit_request(config: str | Path | None, arguments: Mapping[str, Any]) -> FitRequest:
    values = merge_sources(None, config, arguments, SPACE_FOR_DEVICES)
    rules = space_named(SPACE_FOR_DEVICES).Rules.model_fields
    known = [*FitOptions.model_fields, *DataSettings.model_fields, *limit_settings(), *_OTHERS, *rules]
    for name, value in values.items():
        if name not in known and (name, value) != ("space", SPACE_FOR_DEVICES):
            raise unknown("setting for fit", name, known)
    own = {name: values.pop(name) for name in FitOptions.model_fields if name in values}
    own |= {name: _absolute(own[name]) for name in own.keys() & {"init", "teacher", "unlabelled"}}
    is_tflite = is_for_a_board(values) or (own.get("c_header") and not values.get("format"))
    values["format"] = "tflite" if is_tflite else values.get("format") or "onnx"
    own["int8"] = own.get("int8") or is_tflite or has_device_limit(values)
    require_format(str(values["format"]).strip().lower())
    settings, training = configuration_of(said := {"runtime": values["format"]} | values)
    options = validated(FitOptions, own)
    if options.c_header and not is_tflite:
        raise LonasError("--c-header is for TFLite Micro, so it needs --format tflite.")
    return FitRequest(options=options, settings=with_absolute_paths(settings), training=training, said=said)


def differences(asked: FitRequest, stored: FitRequest) -> list[str]:
    def flat(request: FitRequest) -> dict[str, Any]:
        return {name: value for part in request.model_dump().values() for name, value in part.items()}

    earlier = flat(stored)
    return [
        name
        for name, value in flat(asked).items()
        if name not in (*OF_THIS_MACHINE, *_PLANNED) and earlier[name] != value
    ]
