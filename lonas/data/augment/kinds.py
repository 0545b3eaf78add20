"""The kinds of augmentation that `--augment` names. No torch."""

import re
from collections.abc import Iterable, Mapping

from lonas.errors import unknown

KINDS = "flip", "zoom", "turn", "colour", "camera"
# The least side of a zoomed crop, as a share of the image's.
ZOOM = 0.55
_SPELLINGS = {"color": "colour", "rotate": "turn", "rotation": "turn"}


def augment_setting(given: str | Iterable[str]) -> str:
    """As it is stored: auto, none, or kinds in their usual order with commas between them."""
    text = (given if isinstance(given, str) else ",".join(map(str, given)) or "none").strip().lower()
    if text in ("auto", "none"):
        return text
    named = [
        _SPELLINGS.get(word.removesuffix("s"), word.removesuffix("s"))
        for word in re.findall(r"[^,;\s]+", text)
    ]
    for word in named or [text]:
        if word not in KINDS:
            raise unknown("augmentation", word, KINDS, lists_all=True)
    return ",".join(kind for kind in KINDS if kind in named)


def harm_in_words(harmful: Mapping[str, float]) -> str:
    ratios = ", ".join(f"{kind} by {ratio:.2f}" for kind, ratio in harmful.items())
    found = (
        f"Some augmentations change these labels, and are left out. They multiply a kernel's "
        f"leave-one-out error: {ratios}."
        if harmful
        else f"A kernel test found that none of these augmentations changes the labels: {', '.join(KINDS)}."
    )
    return f"{found} --augment overrides it."
