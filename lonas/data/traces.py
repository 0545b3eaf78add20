"""What a model keeps of each image that it trained on: enough to know it again, and too little to show it."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lonas.data.scale import Array
from lonas.data.sketches import SKETCH_LENGTH, nearest
from lonas.errors import LonasError

KEY_BYTES = 12
# `reach` is how far away a sketch is still taken for the same image, in 255ths.
TRACE = np.dtype([("key", f"V{KEY_BYTES}"), ("sketch", np.int8, SKETCH_LENGTH), ("reach", np.uint8)])
NO_TRACES = np.empty(0, TRACE)
# Of the distance to the nearest distinct image. So a set of look-alikes does not claim every new one.
SHARE_OF_THE_GAP, LONGEST_REACH = 0.55, 0.4


class Memory(NamedTuple):
    """The traces of a model's own training images, and of those of the models that it started from."""

    own: Array = NO_TRACES
    inherited: Array = NO_TRACES

    def packed(self) -> dict[str, bytes]:
        return {name: traces.tobytes() for name, traces in self._asdict().items() if len(traces)}

    @classmethod
    def unpacked(cls, parts: Mapping[str, bytes], source: Path) -> "Memory":
        if parts.keys() - cls._fields or any(len(each) % TRACE.itemsize for each in parts.values()):
            raise LonasError(f"{source} is damaged: its record of the training images cannot be read.")
        return cls(**{name: np.frombuffer(content, TRACE) for name, content in parts.items()})


def traces_of(keys: Array, sketches: Array, gaps: Tensor) -> Array:
    traces = np.empty(len(keys), TRACE)
    traces["key"], traces["sketch"] = keys, sketches
    traces["reach"] = (255 * (SHARE_OF_THE_GAP * gaps).clamp(max=LONGEST_REACH)).numpy()
    return traces


def exact_only(traces: Array) -> Array:
    """They then know no near copy."""
    traces = traces.copy()
    traces["reach"] = 0
    return traces


def are_among(traces: Array, known: Array) -> Tensor:
    """Whether each of `traces` is of a known image, or of a near copy of one."""
    keys = set(known["key"].tolist())
    found = torch.tensor([key in keys for key in traces["key"].tolist()], dtype=torch.bool)
    if not len(known) or found.all():
        return found
    is_new = torch.arange(len(traces) + len(known)) < len(traces)
    asked = torch.cat([~found, torch.zeros(len(known), dtype=torch.bool)])
    closest = nearest(np.concatenate([traces["sketch"], known["sketch"]]), is_new, asked)
    reaches = torch.tensor(np.concatenate([traces["reach"], known["reach"]])) / 255
    return found | (asked & (closest.distances < reaches[closest.rows]))[: len(traces)]
