"""How many of ten wrong labels, planted among the training images, are among the fifteen most doubtful."""

from dataclasses import replace
from pathlib import Path

import torch

from experiments.common import parser, write_result
from experiments.near_copies import SETS
from experiments.trials import CPU
from lonas.data.dataset import ImageData
from lonas.data.sources import at_size, load_data
from lonas.network.origin import DEFAULT_DONOR
from lonas.spaces.pretrained.donor import donor_named
from lonas.spaces.pretrained.whole import DonorNetwork
from lonas.training.doubtful_labels import doubtful_labels

PLANTED, LISTED, SIDE, PLANTINGS = 10, 15, 112, 5


def found(data: ImageData, donor: DonorNetwork | None, seed: int) -> int:
    generator, labels, classes = (
        torch.Generator().manual_seed(seed),
        data.train.labels.clone(),
        len(data.classes),
    )
    planted = torch.randperm(len(labels), generator=generator)[:PLANTED]
    labels[planted] = (labels[planted] + torch.randint(1, classes, (PLANTED,), generator=generator)) % classes
    listed = doubtful_labels(replace(data, train=replace(data.train, labels=labels)), donor, CPU)[:LISTED]
    assert data.files
    return len({each.file for each in listed} & {data.files[row] for row in data.train.rows[planted]})


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--photos", type=Path, required=True, help=f"a folder with {', '.join(SETS)}")
    photos, figures = arguments.parse_args().photos, {}
    donors = {"with the donor": DonorNetwork(donor_named(DEFAULT_DONOR)), "without": None}
    for name in SETS:
        data = load_data(str(photos / name), augment="none")
        height, width = (SIDE * side // max(data.image_size) for side in data.image_size)
        data = at_size(data, (height, width))
        figures[name] = {
            title: [found(data, each, seed) for seed in range(PLANTINGS)] for title, each in donors.items()
        }
    write_result("planted-labels", CPU, figures)


if __name__ == "__main__":
    main()
