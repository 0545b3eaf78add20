"""A user's function as the fitness. No torch until it is called."""

import inspect
import math
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib import import_module
from operator import attrgetter
from pathlib import Path
from typing import Any, Self

from lonas.errors import LonasError
from lonas.evolution.ranking import Ranking
from lonas.evolution.state import Scores
from lonas.fitness.base import Fitness, Trial

# Of a module and images, and perhaps their labels.
FitnessFunction = Callable[..., Any]
SCORE = "custom"


def names_a_function(text: str) -> bool:
    return ":" in text


def _takes_labels(function: FitnessFunction) -> bool:
    """A third argument with a default is the function's own, unless it is called labels."""
    with suppress(ValueError, TypeError, IndexError):
        third = list(inspect.signature(function).parameters.values())[2]
        is_positional = third.kind in (third.POSITIONAL_ONLY, third.POSITIONAL_OR_KEYWORD)
        return is_positional and (third.default is third.empty or third.name == "labels")
    return False


def _users_traceback(error: BaseException) -> str:
    """Without the frame that caught it, which is lonas's."""
    frames = error.__traceback__ and error.__traceback__.tb_next
    return "".join(traceback.format_exception(type(error), error, frames)).rstrip()


@dataclass(frozen=True)
class OwnFitness(Fitness):
    """Its name is a label, as module:function. Runs store it, and nothing ever imports it from there."""

    function: FitnessFunction | None = None
    pickled: bytes = b""
    """On its way to a worker. A function from a script or a notebook travels whole, and others by name."""
    module_paths: tuple[str, ...] = ()

    @classmethod
    def named(cls, name: str, function: FitnessFunction | None = None) -> Self:
        return cls(name, Ranking((SCORE,)), function)

    @property
    def is_code(self) -> bool:
        return True

    def title_of(self, score: str) -> str:
        return self.name

    def labelled_batch(self, batch_size: int, classes: int) -> int | None:
        return batch_size if self.function and _takes_labels(self.function) else None

    def score(self, trial: Trial) -> Scores:
        assert self.function
        batch = [trial.images, trial.labels] if _takes_labels(self.function) else [trial.images]
        network = trial.network()
        with trial.seeded():
            return {
                SCORE: self._value(self.function, trial.genome, network, *(each.clone() for each in batch))
            }

    def _value(self, function: FitnessFunction, genome: str, *arguments: Any) -> float:
        from lonas.runtime.hardware import is_out_of_memory

        try:
            value = function(*arguments)
        except Exception as error:
            if is_out_of_memory(error):
                raise
            raise LonasError(
                f"The fitness {self.name} failed on {genome}:\n{_users_traceback(error)}"
            ) from None
        try:
            if not isinstance(value, str | bytes):
                return float(value.item() if hasattr(value, "item") else value)
        except OverflowError:
            return math.inf
        except (TypeError, ValueError, RuntimeError):
            pass
        raise LonasError(
            f"The fitness {self.name} must return one number, and for {genome} it gave {value!r:.80}."
        )

    def for_workers(self) -> Self:
        import cloudpickle

        paths = tuple(str(Path(each).absolute()) for each in sys.path)
        try:
            return replace(self, function=None, pickled=cloudpickle.dumps(self.function), module_paths=paths)
        except Exception as error:  # Pickling runs the user's objects' own code.
            raise LonasError(
                f"The fitness {self.name} cannot be sent to workers: {error}. Use one worker, or create that "
                "object inside the function."
            ) from None

    def on_a_worker(self) -> Self:
        import cloudpickle

        sys.path += [path for path in self.module_paths if path not in sys.path]
        try:
            return replace(self, function=cloudpickle.loads(self.pickled))
        except ImportError as error:
            raise LonasError(
                f"A worker cannot load the fitness {self.name}: {error}. Install it on every node."
            ) from None


def own_fitness(argument: object) -> OwnFitness | None:
    """From a function or module:function that the caller passed. None for any other fitness."""
    if callable(argument):
        named = argument if hasattr(argument, "__qualname__") else getattr(argument, "func", type(argument))
        return OwnFitness.named(f"{getattr(named, '__module__', '')}:{named.__qualname__}", argument)
    return _imported(argument.strip()) if isinstance(argument, str) and names_a_function(argument) else None


def _imported(name: str) -> OwnFitness:
    module, _, attribute = name.partition(":")
    if not all(part.isidentifier() for part in f"{module}.{attribute}".split(".")) or module.endswith(".py"):
        raise LonasError(f"Write the fitness '{name}' as package.module:function, with no path and no .py.")
    if str(Path.cwd()) not in sys.path:  # `python -m` looks here, and a console script does not.
        sys.path.append(str(Path.cwd()))
    try:
        function = attrgetter(attribute)(import_module(module))
    except Exception as error:
        is_missing = isinstance(error, ModuleNotFoundError | AttributeError)
        cause = f" {error}." if is_missing else f"\n{_users_traceback(error)}"
        raise LonasError(f"Cannot import the fitness {name}:{cause}") from None
    if not callable(function):
        raise LonasError(f"The fitness {name} is not a function.")
    return OwnFitness.named(name, function)
