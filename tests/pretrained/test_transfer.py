"""Transfer learning from the real donor, on a task that a few steps from scratch cannot learn."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

import lonas
from tests.support import write_images

pytest.importorskip("timm")
NETWORK = (
    "pretrained:0.conv16-stride_1.conv16-stride_2.conv16-k1_3.conv48-stride_4.conv40-k1"
    "_5.inv64-e128-d5-k5-stride_6.inv64-e96_7.inv64-e96_10.inv64-e128-d3-k1"
)
CORNERS = {"triangle": 3, "circle": 40, "star": 10}


def shape(corners, seed):
    """Its colour, size, place and angle say nothing of its class."""
    rng, image = np.random.default_rng([corners, seed]), Image.new("RGB", (128, 128), "grey")
    angles = rng.uniform(0, 7) + np.arange(corners) * 2 * np.pi / corners
    radii = rng.uniform(30, 44) * np.where((corners == 10) & (np.arange(corners) % 2 == 1), 0.4, 1)
    points = rng.uniform(48, 80, 2) + radii[:, None] * np.c_[np.cos(angles), np.sin(angles)]
    colour = tuple(rng.permutation([0, 255, int(rng.integers(256))]).tolist())
    ImageDraw.Draw(image).polygon(list(map(tuple, points)), colour)
    return image


def test_a_pruned_network_learns_shapes_from_a_few_images_in_a_few_steps():
    images = {
        f"{'train' if number < 24 else 'test'}/{name}/{number}.png": shape(corners, number)
        for name, corners in CORNERS.items()
        for number in range(90)
    }
    options = {"dataset": write_images(Path("shapes"), images), "near_copies": False}
    assert lonas.retrain(NETWORK, 10, "run", **options).test_accuracy > 75
