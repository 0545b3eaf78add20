"""Pretrained models from timm, by name or from a folder."""

import hashlib
import json
import logging
import re
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

from lonas.errors import LonasError, missing_extra
from lonas.network.origin import DEFAULT_DONOR, EXAMPLE_TEACHER

logger = logging.getLogger(__name__)

# The revision, and the SHA-256 of its weights.
PINNED = {
    DEFAULT_DONOR: (
        "331fb803779522b685cf942e15f914fb6741c1eb",
        "7a7102ec18f62bbfb555b6fe829bbb5af749516b84174926c29ffdfdfc03aec4",
    )
}
# timm reads the second without running any code that it holds.
WEIGHT_FILES = "model.safetensors", "pytorch_model.bin"
EXAMPLES = {"teacher": EXAMPLE_TEACHER, "donor": DEFAULT_DONOR}


class CannotLoad(LonasError):
    def __init__(self, role: str, cause: str) -> None:
        super().__init__(role, cause)
        self.role, self.cause = role, cause

    def __str__(self) -> str:
        return (
            f"{self.cause} Name a timm model, like --{self.role} {EXAMPLES[self.role]}, or a folder with its "
            "config.json and model.safetensors."
        )


def _failure(role: str, name: str, error: Exception) -> CannotLoad:
    cause = str(error).strip().partition("\n")[0][:200]
    return CannotLoad(role, f"Cannot load the {role} {name} ({type(error).__name__}: {cause}).")


def _known_to_timm(name: str) -> Any:
    import timm

    with suppress(RuntimeError):  # An unknown tag, which the download then reports.
        return timm.get_pretrained_cfg(name.removeprefix("hf-hub:").removeprefix("timm/"))
    return None


def _repository_of(name: str, role: str) -> str:
    if name.startswith("hf-hub:") or re.fullmatch(r"timm/[^/\\]+", name):
        return name.removeprefix("hf-hub:")
    # A mistyped folder's name must not leave this machine.
    if re.search(r"[/\\]|^[.~]", name):
        raise LonasError(
            f"The {role}'s folder {name} does not exist. A model on the hub is named timm/MODEL, or "
            "hf-hub:OWNER/MODEL."
        )
    if not (repository := getattr(_known_to_timm(name), "hf_hub_id", None)):
        raise CannotLoad(role, f"Cannot load the {role} {name}: timm knows no such pretrained model.")
    return repository


def _is_intact(weights: Path, digest: str | None) -> bool:
    """Without a pinned digest, there is the one that the hub's cache names a large file after."""
    if not (digest := digest or "".join(re.findall(r"^[0-9a-f]{64}$", weights.resolve().name))):
        return True
    with weights.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == digest


def _downloaded(repository: str, revision: str | None, again: bool) -> Path:
    import huggingface_hub as hub
    from huggingface_hub.errors import EntryNotFoundError

    fetch = partial(hub.hf_hub_download, repository, revision=revision, force_download=again)
    fetch("config.json")
    for name in WEIGHT_FILES[:-1]:
        try:
            return Path(fetch(name))
        except EntryNotFoundError as error:
            if isinstance(error, FileNotFoundError):  # The hub was out of reach.
                raise
    return Path(fetch(WEIGHT_FILES[-1]))


def folder_of(
    name: str, role: str, while_downloading: Callable[[], AbstractContextManager[object]] = nullcontext
) -> Path:
    """Download the model, unless it is a folder or lies intact in the hub's cache."""
    if not find_spec("timm"):
        raise missing_extra(f"A {role}", "teacher" if role == "teacher" else "pretrained")
    if (folder := Path(name).expanduser()).is_dir():
        return folder
    import huggingface_hub as hub

    repository, _, asked = _repository_of(name, role).partition("@")
    revision, digest = (asked, None) if asked else PINNED.get(repository, (None, None))
    config, *weights = (
        Path(found)
        if isinstance(found := hub.try_to_load_from_cache(repository, each, revision=revision), str)
        else None
        for each in ("config.json", *WEIGHT_FILES)
    )
    cached = next(filter(None, weights), None)
    if config and cached and _is_intact(cached, digest) and _is_json(config):
        return cached.parent
    damage = f" Its copy in {cached.parent} is damaged." if config and cached else ""
    logger.info("Downloading the %s %s from the Hugging Face hub.%s", role, name, damage)
    try:
        with while_downloading():
            fetched = _downloaded(repository, revision, bool(damage))
    except Exception as error:  # The hub's client and the network each raise their own.
        raise CannotLoad(role, _failure(role, name, error).cause + damage) from None
    if not _is_intact(fetched, digest):
        raise CannotLoad(role, f"The {role}'s download, {fetched}, does not have the SHA-256 that it should.")
    return fetched.parent


def _is_json(path: Path) -> bool:
    with suppress(ValueError):
        return bool(json.loads(path.read_bytes()))
    return False


def pretrained_model(name: str, role: str, caution: str | None = None) -> Any:
    """Without its head, in evaluation mode. `role` is also the name of its flag."""
    folder = folder_of(name, role)
    import timm

    try:
        with torch.random.fork_rng(devices=[]):
            model: Any = timm.create_model(f"local-dir:{folder}", pretrained=True, num_classes=0).eval()
    except Exception as error:  # timm and safetensors each raise their own.
        raise _failure(role, name, error) from None
    if folder != Path(name).expanduser():
        about, known = model.pretrained_cfg, _known_to_timm(name)
        about["license"] = about.get("license") or (
            known and known.license
        )  # The hub's copy may leave it out.
        if caution:
            logger.info(
                "The %s is %s. Its licence is %s, and %s.",
                role,
                name,
                about["license"] or "on its page",
                caution,
            )
    return model
