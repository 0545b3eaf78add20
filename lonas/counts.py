"""Counts as people type and read them."""

import re
from decimal import Decimal

from lonas.errors import LonasError

_SUFFIXES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "b": 10**9}
_COUNT = re.compile(r"(\d[\d_]*\.?\d*|\.\d+)(e\+?\d{1,2})?\s*([kmgb]?)", re.ASCII)
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(,\d{3})+")


def parse_count(text: str) -> int:
    """Read 2M, 2m, 500k, 1.5e6, 2_000_000 or 2,000,000."""
    cleaned = text.strip().lower()
    if _THOUSANDS.fullmatch(cleaned):
        cleaned = cleaned.replace(",", "")
    if len(cleaned) < 30 and (match := _COUNT.fullmatch(cleaned)):
        value = Decimal(match[1].replace("_", "") + (match[2] or "")) * _SUFFIXES[match[3]]
        if value == int(value):
            return int(value)
    raise LonasError(f"'{text[:40]}' is not a whole count. Write it like 2M, 500k, 1.5e6 or 2_000_000.")


def format_count(count: int) -> str:
    rounded = float(f"{count:.3g}")
    for suffix, size in (("G", 10**9), ("M", 10**6), ("k", 10**3)):
        if rounded >= size:
            return f"{rounded / size:g}{suffix}"
    return str(count)
