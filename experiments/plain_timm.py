"""The baseline without limits: the whole donor, fine-tuned in a plain timm loop. It prints its figures."""

import argparse
import json
import time
from pathlib import Path

import psutil
import timm
import torch
from torch.nn import functional
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

from lonas.network.origin import DEFAULT_DONOR

BATCH, WARMUP, SMALLEST_AREA = 32, 0.15, 0.3
# Chosen on the validation images of clothing.
SIDE, RATE = 208, 0.0004


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("photos", type=Path, help="a folder with train and test")
    arguments.add_argument("--seconds", type=float, required=True, help="from start-up to the last step")
    arguments.add_argument("--seed", type=int, default=0)
    arguments.add_argument("--side", type=int, default=SIDE)
    arguments.add_argument("--rate", type=float, default=RATE)
    given, started = arguments.parse_args(), psutil.Process().create_time()
    torch.manual_seed(given.seed)
    train, test = (ImageFolder(given.photos / each) for each in ("train", "test"))
    model = timm.create_model(f"hf-hub:{DEFAULT_DONOR}", pretrained=True, num_classes=len(train.classes))
    # timm draws a head of few classes so large that its gradients would ruin the features.
    torch.nn.init.zeros_(model.get_parameter("classifier.weight"))
    model.to(memory_format=torch.channels_last)
    about = vars(model)["pretrained_cfg"]
    last = v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(about["mean"], about["std"])
    crop = v2.RandomResizedCrop(given.side, (SMALLEST_AREA, 1))
    train.transform = v2.Compose([crop, v2.RandomHorizontalFlip(), *last])
    test.transform = v2.Compose([v2.Resize((given.side, given.side)), *last])
    optimiser = torch.optim.AdamW(model.parameters(), fused=True)
    began, seen, done = time.time(), 0, 0.0
    while done < 1:
        for images, labels in DataLoader(train, BATCH, shuffle=True, drop_last=True):
            if (done := (time.time() - began) / (started + given.seconds - began)) >= 1:
                break
            optimiser.param_groups[0]["lr"] = given.rate * min(done / WARMUP, (1 - done) / (1 - WARMUP))
            optimiser.zero_grad()
            logits = model(images.contiguous(memory_format=torch.channels_last))
            functional.cross_entropy(logits, labels, label_smoothing=0.1).backward()
            optimiser.step()
            seen += BATCH
    with torch.no_grad():
        right = sum(
            int((model.eval()(images).argmax(1) == labels).sum())
            for images, labels in DataLoader(test, BATCH)
        )
    accuracy = 100 * right / len(test)
    row = {
        "image_size": [given.side] * 2,
        "epochs": round(seen / len(train)),
        "seconds": round(time.time() - started, 1),
    }
    row |= {"flash": 4 * sum(each.numel() for each in model.parameters())}
    print(json.dumps(row | {"test_accuracy": accuracy, "exported_accuracy": accuracy}))


if __name__ == "__main__":
    main()
