import pytest
import torch
from torch.nn import functional

from lonas.data.augment.crops import shifted
from lonas.data.augment.transforms import cutout, mix
from lonas.data.augment.trivial_augment import OPERATIONS, trivial_augment


def generator():
    return torch.Generator().manual_seed(0)


@pytest.mark.parametrize("flips", [False, True])
def test_crops_are_every_shift_of_the_padded_image_and_nothing_else(flips):
    image = torch.arange(1, 129, dtype=torch.uint8).view(1, 8, 16)
    padded = functional.pad(image, (2, 2, 1, 1))
    windows = [padded[:, y : y + 8, x : x + 16] for y in range(3) for x in range(5)]
    windows += [each.flip(2) for each in windows if flips]
    crops = shifted(image.expand(500, 1, 8, 16), flips, generator()).byte()
    assert torch.equal(crops.unique(dim=0), torch.stack(windows).unique(dim=0))


def test_cutout_blanks_one_box_scaled_to_the_image():
    holes = (cutout(torch.ones(200, 3, 32, 32), 0.5, generator()) == 0).sum((1, 2, 3)) // 3
    assert holes.max() == 16 * 16 and holes.min() >= 8 * 8


def test_mixed_labels_follow_the_pixels():
    labels = torch.arange(64) % 2
    images, targets = mix(
        labels.float().view(64, 1, 1, 1).expand(64, 3, 8, 8), torch.eye(2)[labels], generator()
    )
    assert torch.allclose(images.mean((1, 2, 3)), targets[:, 1], atol=1e-6)
    assert 15 < (targets.amax(1) < 1).sum() < 45


@pytest.mark.parametrize("channels", [1, 3])
def test_trivial_augment_changes_most_images_and_zero_strength_none(channels):
    images = torch.randint(40, 200, (56, channels, 9, 12), dtype=torch.uint8, generator=generator())
    changed = trivial_augment(images, generator())[0]
    assert changed.dtype == torch.uint8 and 36 < (changed != images).flatten(1).any(1).sum() <= 52
    for operation in OPERATIONS[3:]:
        assert torch.equal(operation(images, torch.zeros(56, 1, 1, 1)).to(torch.uint8), images)
