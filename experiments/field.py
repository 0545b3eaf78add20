"""What a fit's int8 file does in the field, beside release 0.3's. Start it once for each core."""

import math
import shutil
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from experiments.common import WORK, parser
from experiments.fits import BOARD, THIS_CODE, fitted
from experiments.near_copies import SETS
from experiments.rows import Row, Rows
from experiments.trials import CPU
from lonas.data.augment.camera import CONDITIONS, with_faults
from lonas.data.augment.crops import cropped
from lonas.data.augment.outliers import empty_frames
from lonas.data.readers.images import decode_all
from lonas.deploy.exported import InRuntime, read_model_or_export
from lonas.model.decision import decide, known_scores
from lonas.runs.model_card import ModelCard

REPORTED = "genome", "image_size", "epochs", "exported_accuracy", "flash", "seconds", "calibration_error"
# The class that must be found, and one that looks much like it.
INSPECTIONS = {"flowers-60": ("roses", "tulips"), "clothing-50": ("shirt", "longsleeve")}


def _motion_blur(images: Tensor) -> Tensor:
    return functional.avg_pool2d(images, (1, 5), 1, (0, 2), count_include_pad=False)


def _stuck_pixels(images: Tensor) -> Tensor:
    draws = torch.rand(images[:, :1].shape, generator=torch.Generator().manual_seed(0))
    return images.masked_fill(draws < 0.005, 0).masked_fill(draws > 0.995, 1)


def _tilt(images: Tensor) -> Tensor:
    """By 10°. The corners show a reflection, since a real frame has no black ones."""
    cos, sin, aspect = (
        math.cos(math.radians(10)),
        math.sin(math.radians(10)),
        images.shape[2] / images.shape[3],
    )
    turn = torch.tensor([[cos, -sin * aspect, 0], [sin / aspect, cos, 0]])
    return cropped(turn.expand(len(images), 2, 3), images, images.shape[2:])


def _rgb565(images: Tensor) -> Tensor:
    steps = torch.tensor([31, 63, 31])[:, None, None]
    return (images * steps).round() / steps


# Training simulates none of these.
OTHER_FAULTS: dict[str, Callable[[Tensor], Tensor]] = {
    "motion blur": _motion_blur,
    "haze": lambda images: 0.6 * images + 0.35,
    "gamma": lambda images: images**1.7,
    "stuck pixels": _stuck_pixels,
    "half resolution": lambda images: functional.interpolate(images[..., ::2, ::2], images.shape[2:]),
    "tilt": _tilt,
    "RGB565": _rgb565,
}


def _read(folders: list[Path], card: ModelCard) -> tuple[Tensor, list[str]]:
    """As `predict` reads them, with each one's folder."""
    files = sorted(path for folder in folders for path in folder.iterdir())
    decoded = decode_all(files, card.network.image_size, card.reading, "Read")
    pixels = [torch.tensor(each.pixels) for each in decoded if not isinstance(each, str)]
    assert len(pixels) == len(files), "Some files are damaged."
    return torch.stack(pixels) / 255, [each.parent.name for each in files]


def _percent(truths: Tensor) -> float:
    return round(100 * truths.float().mean().item(), 2)


def in_the_field(export: Path, test: Path, strangers: dict[str, list[Path]]) -> Row:
    """The ideal threshold keeps just 95% of the test images. A file with none gets it on its probability."""
    card, runtime = read_model_or_export(export)[1], InRuntime("tflite", export.read_bytes())
    clean, names = _read([test / name for name in card.classes], card)
    labels, generator = (
        torch.tensor([card.classes.index(name) for name in names]),
        torch.Generator().manual_seed(0),
    )
    views = {"clean": clean} | {
        name: with_faults(clean, each, generator) for name, each in CONDITIONS.items()
    }
    views |= {name: fault(clean) for name, fault in OTHER_FAULTS.items()}
    unknown = {name: _read(folders, card)[0] for name, folders in strangers.items()}
    unknown["empty frames"] = empty_frames(clean.shape[1], card.network.image_size)
    logits = {name: runtime(each) for name, each in (views | unknown).items()}
    answers = {name: decide(each, 1, card.thresholds) for name, each in logits.items()}
    scores = {
        name: each.probabilities if each.known is None else known_scores(logits[name])
        for name, each in answers.items()
    }
    ideally = {name: each < scores["clean"].quantile(0.05) for name, each in scores.items()}
    return {
        "accuracy": {name: _percent(answers[name].labels[:, 0] == labels) for name in views},
        "rejected": {
            name: _percent(ideally[name] if each.known is None else ~each.known)
            for name, each in answers.items()
        },
        "rejected_ideally": {name: _percent(ideally[name]) for name in strangers},
    }


def _classes_of(photos: Path) -> list[str]:
    return sorted(each.name for each in (photos / "train").iterdir())


def _with_only(photos: Path, classes: list[str], title: str) -> Path:
    folder = WORK / "subsets" / f"{photos.name}-{title}"
    for split, name in product(("train", "test"), classes):
        if not (folder / split / name).exists():
            shutil.copytree(photos / split / name, folder / split / name)
    return folder


def whole_set(fit: Callable[..., Row], photos: Path) -> Row:
    figures = fit(photos)
    others = {name: [*(photos.parent / name / "test").iterdir()] for name in SETS if name != photos.name}
    reported = {name: figures.get(name) for name in (*REPORTED, "augmentations")}
    return reported | in_the_field(Path(figures["export"]), photos / "test", others)


def held_out_classes(fit: Callable[..., Row], photos: Path) -> Row:
    """Every third class is left out of the fit."""
    left_out = (classes := _classes_of(photos))[2::3]
    figures = fit(_with_only(photos, [name for name in classes if name not in left_out], "fewer"))
    strangers = {"held-out classes": [photos / "test" / name for name in left_out]}
    return in_the_field(Path(figures["export"]), photos / "test", strangers)


def recall(fit: Callable[..., Row], photos: Path) -> Row:
    pair = INSPECTIONS[photos.name]
    figures = fit(_with_only(photos, [*pair], "pair"), "--recall", f"{pair[0]}=95%")
    return {name: figures[name] for name in ("operating_point", "exported_accuracy")}


# Each with its fit's time, its arms and its sets.
PARTS = {
    "whole set": (whole_set, "150s", ("fit", "0.3"), SETS),
    "held-out classes": (held_out_classes, "60s", ("fit",), SETS),
    "recall": (recall, "50s", ("fit",), INSPECTIONS),
}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--photos", type=Path, required=True, help=f"a folder with {', '.join(SETS)}")
    arguments.add_argument("--against", type=Path, required=True, help="a checkout of release 0.3")
    arguments.add_argument("--parts", nargs="*", choices=PARTS, default=PARTS)
    arguments.add_argument("--seeds", type=int, default=2)
    given, rows = arguments.parse_args(), Rows("field", CPU)
    for part in given.parts:
        measure, time, arms, sets = PARTS[part]
        for seed, name, arm in product(range(given.seeds), sets, arms):

            def fit(images: Path, *flags: str, arm: str = arm, time: str = time, seed: int = seed) -> Row:
                return fitted(
                    given.against if arm == "0.3" else THIS_CODE, images, arm, time, seed, *BOARD, *flags
                )

            key = {"part": part, "data": name, "time": time, "arm": arm, "seed": seed}
            rows.fill(key, partial(measure, fit, given.photos / name))


if __name__ == "__main__":
    main()
