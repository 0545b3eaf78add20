"""From a caller's arguments to what a search needs. No torch, so that mistakes are answered at once."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from lonas.data.names import canonical_name, data_folder, storable
from lonas.errors import LonasError
from lonas.fitness.base import Fitness
from lonas.fitness.own import own_fitness
from lonas.fitness.registry import fitness_named
from lonas.settings.config import configuration_of, merge_sources, settings_for
from lonas.settings.fields import SPACE_WITH_A_DONOR, DataSettings, Settings
from lonas.settings.fit import FitOptions
from lonas.settings.recipe import AUTO, TrainingSettings

AnySettings = TypeVar("AnySettings", bound=DataSettings)


class Request(NamedTuple):
    settings: Settings
    training: TrainingSettings
    fitness: Fitness


def _serves_a_search(name: str, value: Any) -> bool:
    if name == "space":
        return str(value).strip().lower() != AUTO
    return name == "donor" or name not in FitOptions.model_fields


def read_request(
    preset: str | None, config: str | Path | None, arguments: Mapping[str, Any], space: str | None = None
) -> Request:
    fitness = own_fitness(arguments.get("fitness"))
    label = {"fitness": fitness.name} if fitness else {}
    from_file = settings_for("This command", config, _serves_a_search)
    if str(arguments.get("space") or from_file.get("space") or space).strip().lower() != SPACE_WITH_A_DONOR:
        from_file.pop("donor", None)  # It is for `fit`.
    settings, training = configuration_of(merge_sources(preset, from_file, {**arguments, **label}, space))
    named = fitness_named(settings.fitness)
    if named.is_code and not fitness:
        raise LonasError(
            f"{config} names a function as the fitness, and lonas runs no code that a file names. "
            f"If you trust it, add: --fitness {settings.fitness}"
        )
    return Request(with_absolute_paths(settings), training, fitness or named)


def with_absolute_paths(settings: AnySettings) -> AnySettings:
    """Name the data in a way that holds from any working directory."""
    paths = {
        "dataset": canonical_name(settings.dataset),
        "data_dir": storable(str(data_folder(settings.data_dir).absolute())),
    }
    return settings.model_copy(update=paths)
