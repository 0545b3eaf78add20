"""From what a user gave to checked settings, with errors in the user's terms."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from lonas.errors import LonasError, unknown
from lonas.store.settings import PRESETS, Settings
from lonas.training.recipe import TrainingSettings

MAX_CONFIG_BYTES = 2**20
TRAINING_KEYS = tuple(TrainingSettings.model_fields)
Model = TypeVar("Model", bound=BaseModel)


def checked(model: type[Model], values: Mapping[str, Any]) -> Model:
    for name in values:
        if name not in model.model_fields:
            raise unknown("setting", name, model.model_fields)
    try:
        return model.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        cause = first["msg"].removeprefix("Value error, ").rstrip(".?")
        if not first["loc"]:
            raise LonasError(f"Bad settings: {first['msg'].removeprefix('Value error, ')}") from None
        name = str(first["loc"][0])
        raise LonasError(f"Bad value for {name} ({str(values.get(name))[:60]}): {cause}.") from None


def read_config(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_CONFIG_BYTES:
            raise LonasError(f"{path} is larger than the 1 MiB limit for a settings file.")
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise LonasError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise LonasError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise LonasError(
            f'{path} is not valid TOML: {error}. Text, and counts like "2M", need quotes.'
        ) from None
    if not table:
        raise LonasError(f"{path} holds no settings.")
    values: dict[str, Any] = {}
    for key, value in table.items():
        name = key.lower().replace("-", "_")
        if name in values:
            raise LonasError(f"{path} sets {name} twice.")
        if isinstance(value, dict) and name not in Settings.model_fields and not name.endswith("weights"):
            raise LonasError(f"{path} has a section [{key}]. Settings go at the top level, under no heading.")
        values[name] = value
    return values


def gather(preset: str | None, config: str | Path | None, given: Mapping[str, Any]) -> dict[str, Any]:
    """Merge what was given. Arguments beat the file, and the file beats the preset."""
    from_file = read_config(Path(config)) if config else {}
    preset_in_file = from_file.pop("preset", None)
    name = str(preset or preset_in_file or "").lower()
    if name and name not in PRESETS:
        raise unknown("preset", name, PRESETS)
    # None lifts a search's limit, but of training it says nothing.
    said = {key: value for key, value in given.items() if value is not None or key not in TRAINING_KEYS}
    return {**PRESETS.get(name, {}), **from_file, **said}


def split_training(values: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the values of a search, and those of training."""
    known = (*Settings.model_fields, *TRAINING_KEYS)
    for name in values:
        if name not in known:
            raise unknown("setting", name, known)
    of_training = {name: value for name, value in values.items() if name in TRAINING_KEYS}
    return {name: value for name, value in values.items() if name not in TRAINING_KEYS}, of_training
