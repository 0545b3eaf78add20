"""Counts, sizes and times as people type and read them."""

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


_BYTES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "ki": 2**10, "mi": 2**20, "gi": 2**30}
_SIZE = re.compile(r"(\S+?)\s*((?:[kmg]i?)?)(?:b|bytes?)?")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
_SPAN = r"(\d+\.?\d*|\.\d+)\s*(s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?)\s*"


def parse_size(text: str) -> int:
    """Read 120KiB, 120 kB, 1M or 500B as bytes."""
    if len(text) < 40 and (match := _SIZE.fullmatch(text.strip().lower())):
        number = match[1].replace(",", "") if _THOUSANDS.fullmatch(match[1]) else match[1]
        if (count := _COUNT.fullmatch(number)) and not count[3]:
            return int(Decimal(number.replace("_", "")) * _BYTES[match[2]])
    raise LonasError(f"'{text[:40]}' is not a size. Write it like 120KiB, 120kB, 1M or 500B.")


def format_size(size: int) -> str:
    for suffix, unit in (("MiB", 2**20), ("KiB", 2**10)):
        if size >= unit:
            return f"{size / unit:.4g}{suffix}"
    return f"{size}B"


def parse_duration(text: str) -> float:
    """Read 90s, 10m, 1.5h or 1h30m as seconds."""
    cleaned = text.strip().lower()
    if len(cleaned) > 40 or not re.fullmatch(f"({_SPAN})+", cleaned, re.ASCII):
        raise LonasError(f"'{text[:40]}' is not a time with a unit. Write it like 90s, 10m or 1h30m.")
    spans = re.findall(_SPAN + "(?![a-z])", cleaned, re.ASCII)
    return sum(float(number) * _SECONDS[unit[0]] for number, unit in spans)
