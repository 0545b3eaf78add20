"""The boards that a budget can be for."""

from collections.abc import Callable
from dataclasses import dataclass

from lonas.boards import scratch
from lonas.boards.operators import Operator
from lonas.errors import unknown

ANY = "any"
DEFAULT_MEGAHERTZ = 80.0


@dataclass(frozen=True)
class Target:
    name: str
    macro: str
    """Defined where C is compiled for it."""
    scratch: Callable[[Operator], int]
    kept: Callable[[Operator], int] = lambda operator: 0
    """What its kernels keep between runs, beyond what all do."""
    width_step: int = 4
    """The multiple of channels that its kernels like."""
    is_timed: bool = False
    """Whether boards/instructions.py describes it."""


# In the order in which a header tests their macros: a Cortex-M55 has the DSP extension too.
TARGETS = {
    target.name: target
    for target in (
        Target("esp32-s3", "CONFIG_IDF_TARGET_ESP32S3", scratch.of_esp32_s3, width_step=16),
        Target("cortex-m55", "__ARM_FEATURE_MVE", scratch.of_helium, scratch.kept_by_helium),
        Target("cortex-m4", "__ARM_FEATURE_DSP", scratch.of_arm_dsp, is_timed=True),
    )
}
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
