"""Fitnesses by name."""

import pkgutil
from collections.abc import Callable
from functools import cache
from importlib import import_module

from lonas.errors import unknown
from lonas.fitness import kinds
from lonas.fitness.base import Fitness
from lonas.fitness.own import OwnFitness, names_a_function


@cache
def _declarations() -> list[Callable[[], list[Fitness]]]:
    modules = (
        import_module(f"{kinds.__name__}.{each.name}") for each in pkgutil.iter_modules(kinds.__path__)
    )
    return [module.fitnesses for module in modules]


def known_fitnesses() -> dict[str, Fitness]:
    return {each.name: each for declare in _declarations() for each in declare()}


def fitness_named(text: str) -> Fitness:
    """A function's name gives a fitness without its function: nothing is imported."""
    if names_a_function(name := text.strip()):
        return OwnFitness.named(name)
    known = {each.replace("-", "_"): fitness for each, fitness in known_fitnesses().items()}
    if not (fitness := known.get(name.lower().replace("-", "_"))):
        raise unknown("fitness", text, [*known_fitnesses(), "package.module:function"])
    return fitness
