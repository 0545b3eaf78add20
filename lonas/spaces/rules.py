"""From the flat settings that users write to one space's rules."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from lonas.errors import LonasError, unknown
from lonas.spaces.base import Rules, Space
from lonas.spaces.registry import space_named, space_names
from lonas.spaces.spec import FROM_RULES
from lonas.validation import validated


def space_with_rule(name: str) -> str | None:
    for space in space_names():
        with suppress(LonasError):  # A broken package is reported only to those who ask for its space.
            if name in space_named(space).Rules.model_fields:
                return space
    return None


def rules_of(space: type[Space], values: Mapping[str, Any], other_settings: Iterable[str] = ()) -> Rules:
    """`other_settings` are names to suggest for a mistyped one."""
    own = space.Rules.model_fields
    for name in values:
        if name in own:
            continue
        if owner := space_with_rule(name):
            offer = f"Its rules are: {', '.join(own)}." if own else "It has no rules."
            raise LonasError(f"{name} is a rule of the {owner} space, and this is {space.name}. {offer}")
        raise unknown("setting", name, [*other_settings, *own])
    return validated(space.Rules, values)


def network_options(rules: Rules) -> dict[str, Any]:
    return {name: getattr(rules, name) for name in FROM_RULES if hasattr(rules, name)}
