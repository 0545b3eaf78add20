"""From flags, a settings file and a preset to the settings of a search and of a training."""

import logging
import re
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from lonas.costs.budget import limit_settings
from lonas.errors import LonasError, unknown
from lonas.settings.fields import PRESETS, Settings, default_space
from lonas.settings.fit import FitOptions
from lonas.settings.recipe import TrainingSettings
from lonas.spaces.registry import space_named
from lonas.spaces.rules import space_with_rule
from lonas.validation import validated

logger = logging.getLogger(__name__)

MAX_CONFIG_BYTES = 2**20


class Configuration(NamedTuple):
    search: Settings
    training: TrainingSettings


def _advice(text: str, error: str) -> str:
    place = re.search(r"line (\d+)", error)
    lines = text.split("\n") if place else text.rstrip().split("\n")
    line = lines[int(place[1]) - 1] if place else lines[-1]
    if "\\" in line:
        return " A backslash is special between double quotes: put the path in single ones, or write /."
    if word := re.search(r"=\s*(true|false)\b", line, re.IGNORECASE):
        return f" Write {word[1].lower()} in lower case." if not word[1].islower() else ""
    return (
        ' Text, and counts like "2M", need straight quotes.'
        if "Invalid value" in error or "after a statement" in error
        else ""
    )


def read_config(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_CONFIG_BYTES:
            raise LonasError(f"{path} is larger than the 1 MiB limit for a settings file.")
        table = tomllib.loads(text := path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise LonasError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise LonasError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise LonasError(f"{path} is not valid TOML: {error}.{_advice(text, str(error))}") from None
    if not table:
        raise LonasError(f"{path} holds no settings.")
    values: dict[str, Any] = {}
    for key, value in table.items():
        name = key.lower().replace("-", "_")
        if name in values:
            raise LonasError(f"{path} sets {name} twice.")
        values[name] = value
        if isinstance(value, dict) and not space_with_rule(name):
            raise LonasError(f"{path} has a section [{key}]. Settings go at the top level, under no heading.")
    return values


def _known_names() -> set[str]:
    models = Settings, TrainingSettings, FitOptions
    return {"preset", *limit_settings(), *(name for model in models for name in model.model_fields)}


def settings_for(
    command: str, config: str | Path | None, takes: Callable[[str, Any], bool]
) -> dict[str, Any]:
    """One file serves every command, so each leaves out the others' settings. A mistyped name stays in."""
    values = read_config(Path(config)) if config else {}
    unused = [
        name
        for name, value in values.items()
        if not takes(name, value) and (name in _known_names() or space_with_rule(name))
    ]
    if unused:
        logger.info("%s does not use these settings of %s: %s.", command, config, ", ".join(unused))
    return {name: value for name, value in values.items() if name not in unused}


def merge_sources(
    preset: str | None, from_file: Mapping[str, Any], arguments: Mapping[str, Any], space: str | None = None
) -> dict[str, Any]:
    """Arguments beat the file, and the file beats the preset. `space` is the default space."""
    preset_in_file = (from_file := dict(from_file)).pop("preset", None)
    name = str(preset or preset_in_file or "").lower()
    if name and name not in PRESETS:
        raise unknown("preset", name, PRESETS)
    # None lifts a search's limit, but of training it says nothing.
    said = {
        key: value
        for key, value in arguments.items()
        if value is not None or key not in TrainingSettings.model_fields
    }
    values = {"space": space or default_space(from_file | said)} | from_file | said
    rules = space_named(str(values["space"])).presets.get(name, {}) if name else {}
    return {**PRESETS.get(name, {}), **rules, **values}


def configuration_of(values: Mapping[str, Any]) -> Configuration:
    """This is the one place where what a user gave is validated."""
    of_training = {name: value for name, value in values.items() if name in TrainingSettings.model_fields}
    of_search = {name: value for name, value in values.items() if name not in of_training}
    return Configuration(validated(Settings, of_search), validated(TrainingSettings, of_training))
