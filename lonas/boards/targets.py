"""The boards that a budget can be for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product

from lonas.boards import mishandled, scratch
from lonas.boards.operators import Graph, Operator
from lonas.errors import LonasError, unknown
from lonas.quantities.shape import Shape

ANY, EXAMPLES_TARGET = "any", "esp32-s3"
DEFAULT_MEGAHERTZ = 80.0


@dataclass(frozen=True)
class Target:
    name: str
    macro: str
    """Defined where C is compiled for it."""
    scratch: Callable[[Operator], int]
    kept: Callable[[Operator], int] = lambda operator: 0
    """What its kernels keep between runs, beyond what all do."""
    mishandles: Callable[[Operator], str | None] = lambda operator: None
    """What its kernels get wrong in an int8 operator, if anything."""
    width_step: int = 4
    """The multiple of channels that its kernels like."""
    is_timed: bool = False
    """Whether boards/instructions.py describes it."""


# In the order in which a header tests their macros: a Cortex-M55 has the DSP extension too.
TARGETS = {
    target.name: target
    for target in (
        Target(
            "esp32-s3",
            "CONFIG_IDF_TARGET_ESP32S3",
            scratch.of_esp32_s3,
            mishandles=mishandled.by_esp32_s3,
            width_step=16,
        ),
        Target("cortex-m55", "__ARM_FEATURE_MVE", scratch.of_helium, scratch.kept_by_helium),
        Target("cortex-m4", "__ARM_FEATURE_DSP", scratch.of_arm_dsp, is_timed=True),
    )
}
# TFLite Micro's own kernels borrow nothing. Their figure also covers a 64-bit host, whose records are larger.
REFERENCE = Target("reference", "", lambda operator: 0, kept=lambda operator: 128)
KERNELS = TARGETS | {REFERENCE.name: REFERENCE}
TIMED = next(name for name, target in TARGETS.items() if target.is_timed)
_SAME_KERNELS = {"cortexm7": "cortex-m4", "cortexm33": "cortex-m4"}


def target_named(text: str) -> str:
    """Return the one spelling of a target's name."""
    names = {name.replace("-", ""): name for name in (ANY, *TARGETS)} | _SAME_KERNELS
    letters = "".join(filter(str.isalnum, text.lower()))
    if not (name := names.get(letters) or names.get(f"cortex{letters}")):
        raise unknown("target", text, (ANY, *TARGETS), lists_all=True)
    return name


def targets_of(name: str) -> list[Target]:
    return list(TARGETS.values()) if name == ANY else [TARGETS[name]]


def fault_in(operator: Operator, target: str) -> str | None:
    return next(filter(None, (each.mishandles(operator) for each in targets_of(target))), None)


def graph_for(image: Shape, target: str) -> Graph:
    return Graph(image, lambda operator: bool(fault_in(operator, target)))


def mishandled_layers(operators: Sequence[Operator]) -> dict[str, str]:
    """From the name of each target that gets any of them wrong, to the first such layer in words."""
    layers: dict[str, str] = {}
    for target, (position, operator) in product(TARGETS.values(), enumerate(operators)):
        if fault := target.mishandles(operator):
            shapes = "a {}×{} {} on {} channels of {}×{}".format(
                *operator.kernel, operator.name, *operator.source
            )
            layers.setdefault(target.name, f"in operator {position}, {shapes}, {fault}")
    return layers


def target_for_an_example(asked: str | None) -> str:
    if asked and target_named(asked) not in (ANY, EXAMPLES_TARGET):
        raise LonasError(f"--example writes a project for an {EXAMPLES_TARGET}, and --target is {asked}.")
    return asked or EXAMPLES_TARGET
