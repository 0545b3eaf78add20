"""Spaces by name: lonas's own, and those that other packages add through the entry point `lonas.spaces`."""

import re
from functools import cache
from importlib.metadata import entry_points

from lonas.errors import LonasError, unknown
from lonas.spaces.base import Space
from lonas.spaces.lean.space import LeanSpace
from lonas.spaces.nasbench201.space import Space201
from lonas.spaces.pretrained.space import PretrainedSpace
from lonas.spaces.reg.space import RegSpace
from lonas.spaces.spec import NetworkSpec

ENTRY_POINTS = "lonas.spaces"
DEFAULT_SPACE = RegSpace
OWN_SPACES: dict[str, type[Space]] = {
    space.name: space for space in (RegSpace, Space201, LeanSpace, PretrainedSpace)
}
_TAG = re.compile(r"\s*([a-z]\w+):", re.IGNORECASE | re.ASCII)


def space_names() -> list[str]:
    return list(dict.fromkeys([*OWN_SPACES, *sorted(entry_points(group=ENTRY_POINTS).names)]))


def space_named(name: str) -> type[Space]:
    name = name.strip().lower()
    return OWN_SPACES.get(name) or _installed(name)


@cache
def _installed(name: str) -> type[Space]:
    entry = next(iter(entry_points(group=ENTRY_POINTS, name=name)), None)
    if entry is None:
        raise LonasError(
            f"{unknown('space', name, space_names())} A space from another package needs that installed."
        )
    try:
        space = entry.load()
    except (ImportError, AttributeError) as error:
        raise LonasError(f"Cannot load the space {name} from {entry.value}: {error}.") from error
    if not (isinstance(space, type) and issubclass(space, Space) and getattr(space, "name", None) == name):
        raise LonasError(f"{entry.value} must be a subclass of lonas.Space whose name is '{name}'.")
    return space


def looks_like_a_genome(text: str) -> bool:
    return bool(_TAG.match(text)) or any(space.claims(text) for space in OWN_SPACES.values())


def space_type_of(genome: str) -> type[Space]:
    """What no space claims goes to the default one, whose parser then says what is wrong."""
    if tag := _TAG.match(genome):
        return space_named(tag[1])
    return next((space for space in OWN_SPACES.values() if space.claims(genome)), DEFAULT_SPACE)


def space_of(genome: str, spec: NetworkSpec | None = None) -> Space:
    return space_type_of(genome)(spec)
