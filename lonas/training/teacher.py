"""A pretrained timm model, as a source of features and, with a fitted head, of class probabilities."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import Tensor
from torch.nn import functional

from lonas.data.dataset import Split
from lonas.errors import LonasError, missing_extra
from lonas.progress import report_progress

EXAMPLE = "timm/resnet18.a1_in1k"
# Small images are enlarged, since a teacher's last map would otherwise be a pixel or two.
SMALLEST_SIDE, LARGEST_SIDE, SIDE_STEP = 128, 224, 32
IMAGES_AT_ONCE = 16
# Strong, so that its probabilities stay soft on the images that it was fitted to.
HEAD_PENALTY = 50


class Teacher:
    def __init__(self, name: str) -> None:
        if not find_spec("timm"):
            raise missing_extra("--teacher", "teacher")
        import timm

        is_folder = Path(name).expanduser().is_dir()
        if not is_folder and name.startswith((".", "/", "~")):
            raise LonasError(f"The teacher's folder {name} does not exist.")
        on_hub = f"hf-hub:{name}" if "/" in name and ":" not in name else name
        try:
            source = f"local-dir:{Path(name).expanduser()}" if is_folder else on_hub
            self._model: Any = timm.create_model(source, pretrained=True, num_classes=0).eval()
        except Exception as error:  # timm, the hub's client and the network each raise their own.
            cause = str(error).strip().partition("\n")[0][:200]
            raise LonasError(
                f"Cannot load the teacher {name} ({type(error).__name__}: {cause}). Name a timm model, like "
                f"--teacher {EXAMPLE}, or a folder with its config.json and model.safetensors."
            ) from None
        self.name = name

    def side_for(self, native: tuple[int, int]) -> int:
        """Choose the side at which it sees images of that size."""
        model, own = self._model, self._model.pretrained_cfg["input_size"][-1]
        side = min(max(*native, SMALLEST_SIDE), own, LARGEST_SIDE)
        if not model.pretrained_cfg.get("fixed_input_size"):
            return max(SIDE_STEP, side // SIDE_STEP * SIDE_STEP)
        if type(model).__name__ != "VisionTransformer":
            return own
        patch = model.patch_embed.patch_size[0]
        model.set_input_size(img_size=(side // patch * patch,) * 2)
        return side // patch * patch

    @torch.no_grad()
    def features(self, split: Split, side: int, device: torch.device) -> Tensor:
        model, rows = self._model.to(device, memory_format=torch.channels_last), []
        mean, std = torch.tensor([model.pretrained_cfg[name] for name in ("mean", "std")], device=device)[
            ..., None, None
        ]
        for positions in torch.arange(len(split)).split(IMAGES_AT_ONCE):
            images = functional.interpolate(
                split.images(positions).to(device) / 255, (side, side), mode="bilinear"
            )
            rows.append(model(((images - mean) / std).contiguous(memory_format=torch.channels_last)).cpu())
            report_progress("Teacher", int(positions[-1]) + 1, len(split))
        return torch.cat(rows)


def head_probabilities(known: Tensor, labels: Tensor, features: Tensor) -> Tensor:
    """Fit a linear head to the known features, which have every class, and apply it."""
    head = make_pipeline(StandardScaler(), LogisticRegression(C=1 / HEAD_PENALTY, max_iter=500))
    return torch.from_numpy(head.fit(known.numpy(), labels.numpy()).predict_proba(features.numpy())).float()
