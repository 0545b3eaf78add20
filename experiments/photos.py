"""Write some CIFAR-10 classes as a folder of image files, to try lonas on a real folder."""

import argparse
from pathlib import Path

from PIL import Image

from lonas.data.sources import load_data


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("folder", type=Path)
    arguments.add_argument("--classes", nargs="+", default=["airplane", "cat", "horse", "ship"])
    arguments.add_argument("--each", type=int, default=500)
    given = arguments.parse_args()
    data = load_data("cifar10")
    for name in given.classes:
        (given.folder / name).mkdir(parents=True)
        positions = (data.train.labels == data.classes.index(name)).nonzero().flatten()[: given.each]
        for number, image in enumerate(data.train.images(positions).permute(0, 2, 3, 1).numpy()):
            Image.fromarray(image).save(given.folder / name / f"{number:04}.png")


if __name__ == "__main__":
    main()
