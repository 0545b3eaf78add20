import pytest
import torch
from torch.nn import functional
from torchvision.transforms.v2 import functional as vision

from lonas.data.augment.camera import Faults, with_faults, with_random_faults
from lonas.data.augment.crops import sampling_grid, shifted
from lonas.data.augment.outliers import drawn_outliers
from lonas.data.augment.transforms import cutout, mix
from lonas.data.augment.trivial_augment import OPERATIONS, trivial_augment


def generator():
    return torch.Generator().manual_seed(0)


def test_the_sampling_grid_is_torchs():
    matrices = torch.randn(4, 2, 3, generator=generator())
    expected = functional.affine_grid(matrices, [4, 3, 5, 8], align_corners=False)
    torch.testing.assert_close(sampling_grid(matrices, (5, 8)), expected)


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
    for operation in [each for kind in OPERATIONS.values() for each in kind][2:]:
        assert torch.equal(operation(images, torch.zeros(56, 1, 1, 1)).to(torch.uint8), images)


@pytest.mark.parametrize("channels", [1, 3])
def test_autocontrast_and_equalising_are_torchvisions(channels):
    images = (255 * torch.rand(4, channels, 200, 200, generator=generator()) ** 3 * 0.7 + 20).byte()
    images[0] = 77
    for ours, theirs in zip(OPERATIONS["colour"], (vision.autocontrast, vision.equalize), strict=False):
        assert (ours(images, None) - theirs(images)).abs().max() <= 3


def test_trivial_augment_leaves_out_the_kinds_that_it_is_told_to():
    images = torch.randint(40, 200, (56, 3, 9, 12), dtype=torch.uint8, generator=generator())
    changed, warped = trivial_augment(images, generator(), ["colour"])
    assert warped.any() and torch.equal(changed[~warped], images[~warped])
    assert not trivial_augment(images, generator(), ["turn", "zoom"])[1].any()


def test_camera_faults_have_their_stated_sizes():
    grey, dot = torch.full((1, 3, 96, 96), 0.5), torch.zeros(1, 1, 96, 96)
    dot[..., 48, 48] = 1

    def seen(images, **faults):
        return with_faults(images, Faults(**faults), generator())[0]

    assert seen(grey, exposure=0.5, gains=(1.2, 1, 0.8))[:, 0, 0].tolist() == pytest.approx(
        [0.3, 0.25, 0.2], abs=0.003
    )
    assert seen(grey, vignetting=0.5)[0, [0, 48], [0, 48]].tolist() == pytest.approx([0.25, 0.5], abs=0.003)
    assert seen(grey, noise=0.03).std() == pytest.approx(0.03, rel=0.05)
    assert seen(dot, blur=1).max() == pytest.approx(1 / (2 * torch.pi), abs=0.003)
    assert 0 < (seen(dot, jpeg_quality=30) - dot).abs().max() < 1
    assert torch.equal(seen(dot.expand(700, -1, -1, -1), jpeg_quality=30), seen(dot, jpeg_quality=30))


@pytest.mark.parametrize("shape", [(1, 1, 4, 4), (20, 3, 9, 40), (7, 1, 33, 32)])
def test_outliers_and_faults_suit_any_images(shape):
    images = torch.rand(shape, generator=generator())
    for change in drawn_outliers, with_random_faults:
        changed = change(images, generator())
        assert changed.shape == shape and changed.min() >= 0 and changed.max() <= 1
        assert torch.equal(changed, change(images, generator()))
