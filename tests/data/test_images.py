import numpy as np
import pytest
from PIL import ExifTags, Image

from lonas.data.readers.images import decode_all, default_size_of
from lonas.data.reading import Reading

ORANGE = (200, 100, 50)
PLAIN = Image.new("RGB", (20, 30), ORANGE)


def decoded(path, size=(8, 8)):
    (result,) = decode_all([path], size, Reading(channels=3, is_settled=True), "")
    return result if isinstance(result, str) else result.pixels


@pytest.mark.parametrize(
    ("name", "image", "colour"),
    [
        *((f"a.{suffix}", PLAIN, ORANGE) for suffix in ("JPG", "jpeg", "png", "webp", "bmp", "tiff", "gif")),
        ("cmyk.jpg", PLAIN.convert("CMYK"), ORANGE),
        ("palette.png", PLAIN.quantize(), ORANGE),
        ("grey.png", Image.new("L", (5, 5), 77), (77,) * 3),
        ("bilevel.png", Image.new("1", (5, 5), 1), (255,) * 3),
        ("opaque.png", PLAIN.convert("RGBA"), ORANGE),
        ("clear.png", Image.new("RGBA", (5, 5), (9, 9, 9, 0)), (255,) * 3),
        *((f"deep.{s}", Image.new("I;16", (5, 5), 100 * 257), (100,) * 3) for s in ("png", "tiff", "pgm")),
        ("float.tiff", Image.new("F", (5, 5), 0.2), (51,) * 3),
    ],
)
def test_formats_and_modes(tmp_path, name, image, colour):
    image.save(tmp_path / name)
    pixels = decoded(tmp_path / name)
    assert pixels.shape == (3, 8, 8)
    assert np.abs(pixels.transpose(1, 2, 0) - np.array(colour)).max() <= 3


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tiff"])
def test_exif_rotation(tmp_path, suffix):
    stored, exif = Image.new("RGB", (32, 16)), Image.Exif()
    stored.paste("white", (0, 0, 16, 16))
    exif[ExifTags.Base.Orientation] = 6
    stored.save(path := tmp_path / f"turned.{suffix}", exif=exif)
    pixels = decoded(path)
    assert pixels[:, 0].min() > 200 and pixels[:, -1].max() < 50
    assert (
        default_size_of([path], Reading()) == next(decode_all([path], (8, 8), Reading(), "")).size == (32, 16)
    )


@pytest.mark.parametrize("side", [13_000, 60_000])
def test_a_huge_image_is_refused_from_its_header(tmp_path, side):
    (tmp_path / "huge.ppm").write_text(f"P6 {side} {side} 255 ")
    assert "limit of 150,000,000 pixels" in decoded(tmp_path / "huge.ppm")


def test_postscript_is_never_run(tmp_path):
    PLAIN.save(tmp_path / "program.jpg", "EPS")
    assert "not in an image format" in decoded(tmp_path / "program.jpg")


def test_default_size_keeps_the_shape_up_to_64(tmp_path):
    Image.new("L", (400, 300)).save(tmp_path / "photo.png")
    assert default_size_of([tmp_path / "photo.png"], Reading()) == (48, 64)
