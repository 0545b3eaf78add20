"""A user's function as the fitness. No torch until it is called."""

import math
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lonas.errors import LonasError
from lonas.evolution.ranking import names_a_function

if TYPE_CHECKING:
    from torch import Tensor, nn

FitnessFunction = Callable[["nn.Module", "Tensor"], Any]


def _users_traceback(error: BaseException) -> str:
    """Without the frame that caught it, which is lonas's."""
    frames = error.__traceback__ and error.__traceback__.tb_next
    return "".join(traceback.format_exception(type(error), error, frames)).rstrip()


@dataclass(frozen=True)
class OwnFitness:
    name: str
    """A label, as module:function. Runs store it, and nothing ever imports it from there."""
    function: FitnessFunction

    def __call__(self, module: "nn.Module", images: "Tensor", genome: str) -> float:
        from lonas.hardware import is_out_of_memory

        try:
            value = self.function(module, images)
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

    def packed(self) -> "PackedFitness":
        import cloudpickle

        try:
            return PackedFitness(
                self.name, cloudpickle.dumps(self.function), [str(Path(each).absolute()) for each in sys.path]
            )
        except Exception as error:  # Pickling runs the user's objects' own code.
            raise LonasError(
                f"The fitness {self.name} cannot be sent to workers: {error}. Use one worker, or create that "
                "object inside the function."
            ) from None


@dataclass(frozen=True)
class PackedFitness:
    """On its way to a worker. A function from a script or a notebook travels whole, and others by name."""

    name: str
    pickled: bytes
    module_paths: list[str]

    def unpacked(self) -> OwnFitness:
        import cloudpickle

        sys.path += [path for path in self.module_paths if path not in sys.path]
        try:
            return OwnFitness(self.name, cloudpickle.loads(self.pickled))
        except ImportError as error:
            raise LonasError(
                f"A worker cannot load the fitness {self.name}: {error}. Install it on every node."
            ) from None


def own_fitness(argument: object) -> OwnFitness | None:
    """From a function or module:function that the caller passed. None for any other fitness."""
    if callable(argument):
        named = argument if hasattr(argument, "__qualname__") else getattr(argument, "func", type(argument))
        return OwnFitness(f"{getattr(named, '__module__', '')}:{named.__qualname__}", argument)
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
    return OwnFitness(name, function)
