"""Training-free neural architecture search.

The names below are the public interface. Each is imported on first use, because torch is slow to load.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

# Libraries read these as they are imported, which others may do before lonas does.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

if TYPE_CHECKING:
    from lonas.deploy.evaluate import evaluate as evaluate
    from lonas.deploy.exporting import export as export
    from lonas.deploy.predicting import predict as predict
    from lonas.errors import LonasError as LonasError
    from lonas.fitting.resuming import resume as resume
    from lonas.fitting.run import fit as fit
    from lonas.model.file import load_model as load_model
    from lonas.scoring.ntk import ntk_condition as ntk_condition
    from lonas.scoring.ntk import ntk_kernel as ntk_kernel
    from lonas.scoring.signals import score_network as score_network
    from lonas.searching.search import search as search
    from lonas.spaces.base import Box as Box
    from lonas.spaces.base import Description as Description
    from lonas.spaces.base import Space as Space
    from lonas.spaces.build import build_network as build_network
    from lonas.spaces.reg.genome import Genome as Genome
    from lonas.training.retrain import retrain as retrain

__version__ = "0.3.0"
_HOMES = {
    "Box": "spaces.base",
    "Description": "spaces.base",
    "Genome": "spaces.reg.genome",
    "LonasError": "errors",
    "Space": "spaces.base",
    "build_network": "spaces.build",
    "evaluate": "deploy.evaluate",
    "export": "deploy.exporting",
    "fit": "fitting.run",
    "load_model": "model.file",
    "ntk_condition": "scoring.ntk",
    "ntk_kernel": "scoring.ntk",
    "predict": "deploy.predicting",
    "resume": "fitting.resuming",
    "retrain": "training.retrain",
    "score_network": "scoring.signals",
    "search": "searching.search",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'lonas' has no attribute '{name}'")
    return getattr(import_module(f"lonas.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
