"""A tiny donor, which the tests make."""

import json

import pytest
import torch
from safetensors.torch import save_file

timm = pytest.importorskip("timm")
CUT = "pretrained:0.conv8-stride_1.conv8-stride_2.conv8-k1_3.conv16-stride_4.conv16-k1"
CUT += "_5.inv16-e32-d5-k5-stride_7.inv16-e24"
SMALL = {"space": "pretrained", "population": 5, "generations": 1, "finalists": 2, "threads": 1}


def saved(folder, architecture, **arguments):
    torch.manual_seed(0)
    model = timm.create_model(architecture, num_classes=0, **arguments)
    with torch.no_grad():
        for _ in range(20):  # BN's statistics.
            model(torch.randn(4, 3, 64, 64))
    folder.mkdir()
    save_file(model.state_dict(), folder / "model.safetensors")
    about = {"mean": [0.5, 0.4, 0.3], "std": [0.2, 0.3, 0.25], "license": "mit", "num_classes": 0}
    config = {
        "architecture": architecture,
        "num_classes": 0,
        "model_args": arguments,
        "pretrained_cfg": about,
    }
    (folder / "config.json").write_text(json.dumps(config))
    return folder
