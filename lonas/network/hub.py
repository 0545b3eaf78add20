"""Pretrained models from timm, by name or from a folder."""

import logging
import re
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

from lonas.errors import LonasError, missing_extra
from lonas.network.origin import DEFAULT_DONOR, EXAMPLE_TEACHER

logger = logging.getLogger(__name__)

SECONDS_TO_ANSWER = 4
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


def _require_within_reach(repository: str) -> None:
    """Offline, a download would try again for minutes."""
    import huggingface_hub as hub

    name, _, revision = repository.partition("@")
    if not isinstance(hub.try_to_load_from_cache(name, "config.json", revision=revision or None), str):
        hub.get_hf_file_metadata(
            hub.hf_hub_url(name, "config.json", revision=revision or None), timeout=SECONDS_TO_ANSWER
        )


def pretrained_model(name: str, role: str, caution: str | None = None) -> Any:
    """Without its head, in evaluation mode. `role` is also the name of its flag."""
    if not find_spec("timm"):
        raise missing_extra(f"A {role}", "teacher" if role == "teacher" else "pretrained")
    import timm

    is_folder = Path(name).expanduser().is_dir()
    on_hub = f"hf-hub:{name}" if re.fullmatch(r"timm/[^/\\]+", name) else name
    # A mistyped folder's name must not leave this machine.
    if not is_folder and not on_hub.startswith("hf-hub:") and re.search(r"[/\\]|^[.~]", name):
        raise LonasError(
            f"The {role}'s folder {name} does not exist. A model on the hub is named timm/MODEL, or "
            "hf-hub:OWNER/MODEL."
        )
    known = None
    if not is_folder and (on_hub.startswith("hf-hub:") or timm.is_model(name)):
        with suppress(RuntimeError):  # An unknown tag, which the download then reports.
            known = timm.get_pretrained_cfg(name.removeprefix("hf-hub:").removeprefix("timm/"))
        terms = f" Its licence is {(known and known.license) or 'on its page'}, and {caution}." * bool(
            caution
        )
        logger.info(
            "Loading the %s %s, which is downloaded from the hub unless it is cached.%s", role, name, terms
        )
    try:
        if not is_folder and on_hub.startswith("hf-hub:"):
            _require_within_reach(on_hub.removeprefix("hf-hub:"))
        with torch.random.fork_rng(devices=[]):
            source = f"local-dir:{Path(name).expanduser()}" if is_folder else on_hub
            model: Any = timm.create_model(source, pretrained=True, num_classes=0).eval()
    except Exception as error:  # timm, the hub's client and the network each raise their own.
        cause = str(error).strip().partition("\n")[0][:200]
        raise CannotLoad(role, f"Cannot load the {role} {name} ({type(error).__name__}: {cause}).") from None
    if known and not model.pretrained_cfg.get("license"):  # The hub's copy of the settings may leave it out.
        model.pretrained_cfg["license"] = known.license
    return model
