"""The one exception for mistakes that a user can put right."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
# A message names so many things, and counts the rest.
FEW = 5


class LonasError(ValueError):
    """Bad input or an unusable environment. The message names the cause."""


def unknown(kind: str, name: str, known: Iterable[str], lists_all: bool = False) -> LonasError:
    """Return the error for a name that does not exist, with the nearest one that does."""
    choices = list(known)
    nearest = get_close_matches(name.lower(), choices, n=1, cutoff=0.5)
    hint = (
        f"Did you mean '{nearest[0]}'?"
        if nearest and not lists_all
        else f"Choose from: {', '.join(choices)}."
    )
    return LonasError(f"Unknown {kind} '{name}'. {hint}")


def a_few(names: Iterable[str], most: int = FEW) -> str:
    listed = list(names)
    return ", ".join(listed[:most]) + (f" and {len(listed) - most:,} more" if len(listed) > most else "")


def missing_extra(purpose: str, extra: str) -> LonasError:
    return LonasError(f"{purpose} needs the '{extra}' extra: in the checkout, run pip install '.[{extra}]'.")


def visible(text: str, keep: str = "") -> str:
    """Spell out control characters and line separators, which a name may hold and a reader would obey."""
    return _CONTROLS.sub(lambda match: match[0] if match[0] in keep else ascii(match[0])[1:-1], text)
