"""The header's functions, compiled, against `predict` and TFLite Micro on real photos."""

import ctypes
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.datasets import load_sample_images

import lonas
from lonas.data.readers.images import as_pixels
from lonas.data.readers.shapes import cropped_to
from lonas.deploy.c_header import c_header
from lonas.deploy.exported import InRuntime
from lonas.deploy.formats import converter
from lonas.model.decision import decide
from lonas.runs.export_record import record_of, record_path
from lonas.runs.thresholds import RecallThreshold
from tests.support import set_precision

micro = pytest.importorskip("tflite_micro.python.tflite_micro.runtime")
pytestmark = pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
WARNINGS = ["-Wall", "-Wextra", "-Wconversion", "-Wdouble-promotion", "-pedantic", "-Werror"]
CALLS = """#include "model.h"
int set_input(model_value *in, const uint8_t *frame, int w, int h, int format) {
    return model_set_input(in, frame, w, h, (model_format)format);
}
int classify(const model_value *out, float *probability) { return model_classify(out, probability); }
int is_known(const model_value *out) { return model_is_known(out); }
void set_test_input(model_value *in) { model_set_test_input(in); }
void write_test_frame(uint8_t *frame, int w, int h, int format) {
    model_write_test_frame(frame, w, h, (model_format)format);
}
int input_is_test_frame(const model_value *in) { return model_input_is_test_frame(in); }
int test_passes(const model_value *out) { return model_test_passes(out); }
"""
RGB888, BIG_ENDIAN, LITTLE_ENDIAN, GREY, BGR888, YUV422 = range(6)


def pieces(count, size, seed):
    """Of scikit-learn's two photos, each with its photo's number."""
    rng = np.random.default_rng(seed)
    for number, photo in enumerate(load_sample_images().images):
        for _ in range(count):
            top, left = (
                rng.integers(0, side - part + 1) for side, part in zip(photo.shape, size, strict=False)
            )
            yield number, photo[top : top + size[0], left : left + size[1]].copy()


class Firmware:
    def __init__(self, path):
        self.path, self.card = path, record_of(path).card
        (source := path.with_name("calls.c")).write_text(CALLS)
        built = path.with_name("calls.so")
        subprocess.run(
            ["gcc", "-std=c11", "-O2", *WARNINGS, "-shared", "-fPIC", source, "-o", built, "-lm"], check=True
        )
        self.library, self.board = (
            ctypes.CDLL(str(built)),
            micro.Interpreter.from_file(str(path), arena_size=200_000),
        )
        details = self.board.get_input_details(0)
        self.input = np.zeros(details["shape"], details["dtype"])

    def set_input(self, frame, kind):
        self.library.set_input(self.input.ctypes, frame.ctypes, frame.shape[1], frame.shape[0], kind)
        levels = self.input[0].astype(float)
        return levels + 128 if self.input.dtype == np.int8 else levels * 255

    def output(self):
        self.board.set_input(self.input, 0)
        self.board.invoke()
        return self.board.get_output(0)


@pytest.fixture(
    scope="module",
    params=[(3, True, "float32"), (1, True, "float32"), (1, True, "bfloat16"), (3, False, "bfloat16")],
    ids=["colour", "grey", "grey-bfloat16", "float-bfloat16"],
)
def firmware(request, tmp_path_factory):
    (channels, int8, precision), folder = request.param, tmp_path_factory.mktemp("firmware")
    for at, (number, piece) in enumerate(pieces(30, (90, 120), 0)):
        (folder / f"photos/{number}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(piece).save(folder / f"photos/{number}/{at}.png")
    data = {"dataset": folder / "photos", "data_dir": folder, "image_size": "18x24", "channels": channels}
    with pytest.MonkeyPatch.context() as patch:
        set_precision(patch, precision)
        lonas.retrain("lean:conv8-stride-swish_sep12-se-stride_res12", 5, folder, **data)
    return Firmware(lonas.export(folder, folder / "model.tflite", int8=int8, c_header=True))


@pytest.mark.parametrize("size", [(240, 320), (97, 131), (18, 24), (9, 13), (200, 200), (100, 400), (1, 1)])
def test_a_frame_of_any_size_and_format_gives_the_input_of_training(firmware, size):
    frame, spec = next(pieces(1, size, 1))[1], firmware.card.network
    red, green, blue = np.moveaxis(frame.astype(np.uint16), 2, 0)
    packed = red >> 3 << 11 | green >> 2 << 5 | blue >> 3
    as_565 = Image.frombytes("RGB", size[::-1], packed.astype("<u2").tobytes(), "raw", "BGR;16")
    grey = Image.fromarray(frame).convert("L")
    for kind, given, image in (
        (RGB888, frame, Image.fromarray(frame)),
        (BIG_ENDIAN, packed.astype(">u2"), as_565),
        (LITTLE_ENDIAN, packed.astype("<u2"), as_565),
        (GREY, np.array(grey), grey),
        (BGR888, frame[..., ::-1].copy(), Image.fromarray(frame)),
    ):
        expected = as_pixels(cropped_to(image, firmware.card.aspects), spec.image_size, spec.channels)
        difference = abs(firmware.set_input(given, kind) - expected.transpose(1, 2, 0))
        assert difference.max() <= (2.01 if kind in (BIG_ENDIAN, LITTLE_ENDIAN) else 1.01)


def test_a_yuv_frame_gives_the_input_of_its_photo(firmware):
    cv2, spec = pytest.importorskip("cv2"), firmware.card.network
    for _, frame in pieces(2, (240, 320), 3):
        packed = cv2.cvtColor(frame, cv2.COLOR_RGB2YUV_YUY2)
        expected = as_pixels(Image.fromarray(frame), spec.image_size, spec.channels).transpose(1, 2, 0)
        assert abs(firmware.set_input(packed, YUV422) - expected).max() <= 2.01


def test_the_largest_frame_does_not_overflow_and_a_larger_one_is_refused(firmware):
    frame = np.full((3072, 4097), 255, np.uint8)
    assert firmware.set_input(frame[:, 1:].copy(), GREY).min() == pytest.approx(255)
    assert not firmware.library.set_input(firmware.input.ctypes, frame.ctypes, 4097, 3072, GREY)


def test_the_test_frame_passes_only_in_the_format_and_width_that_it_was_written_in(firmware):
    frame = np.zeros((240, 320, 3), np.uint8)
    for written in (RGB888, BIG_ENDIAN, LITTLE_ENDIAN, BGR888, YUV422):
        firmware.library.write_test_frame(frame.ctypes, 320, 240, written)
        for read in range(6):
            firmware.set_input(frame, read)
            assert firmware.library.input_is_test_frame(firmware.input.ctypes) == (read == written)
        firmware.set_input(frame.reshape(320, 240, 3), written)
        assert not firmware.library.input_is_test_frame(firmware.input.ctypes)


def test_labels_and_probabilities_are_those_of_predict(firmware):
    labels, probability = set(), ctypes.c_float()
    for _, frame in pieces(10, (120, 160), 2):
        Image.fromarray(frame).save("frame.png")
        firmware.set_input(frame, RGB888)
        label = firmware.card.classes[
            firmware.library.classify(firmware.output().ctypes, ctypes.byref(probability))
        ]
        (expected,) = lonas.predict(firmware.path, "frame.png", top=2)
        assert probability.value == pytest.approx(expected.top[label], abs=0.03)
        assert label == expected.label or expected.probability < 0.53
        labels.add(label)
    assert len(labels) == 2


@pytest.mark.parametrize("margin", [0, -1.234, 0.777])
def test_any_output_gets_the_answer_of_predict(firmware, tmp_path, margin):
    record, content = record_of(firmware.path), firmware.path.read_bytes()
    recall = RecallThreshold(label=int(margin > 0), target=95, margin=margin)
    thresholds = record.card.thresholds.model_copy(update={"recall": recall})
    record.card.thresholds, path = thresholds, shutil.copy(firmware.path, tmp_path / "model.tflite")
    record.write(record_path(path))
    path.with_suffix(".h").write_text(c_header("model", content, record, {}))
    library, probability = Firmware(path).library, ctypes.c_float()
    scale, zero = converter("tflite").Runner(content, 1).output_quantisation
    rng = np.random.default_rng(0)
    outputs = (
        rng.integers(-128, 128, (500, 2), np.int8) if record.int8 else np.float32(rng.normal(0, 4, (500, 2)))
    )
    expected = decide((torch.tensor(outputs).float() - zero) * scale, 1, thresholds)
    assert 0 < expected.known.sum() < 500
    for output, label, share, known in zip(outputs, *expected, strict=True):
        assert library.classify(output.ctypes, ctypes.byref(probability)) == label
        assert (probability.value, library.is_known(output.ctypes)) == (
            pytest.approx(share.item(), abs=1e-5),
            known,
        )


def test_the_test_input_tells_a_right_build_from_a_wrong_one(firmware):
    firmware.library.set_test_input(firmware.input.ctypes)
    assert firmware.library.test_passes(firmware.output().ctypes)
    right = firmware.input.copy()
    for wrong in (0, *[right[..., ::-1]] * (right.shape[3] > 1)):
        firmware.input[:] = wrong
        assert not firmware.library.test_passes(firmware.output().ctypes)


def test_the_arena_is_that_of_the_board_that_it_is_compiled_for(firmware):
    arenas = record_of(firmware.path).arenas
    Path("size.c").write_text(f'#include "{firmware.path.with_suffix(".h")}"\nMODEL_ARENA_SIZE')
    for macros, expected in (
        ([], arenas["reference"]),
        (["-D__arm__"], arenas["cortex-m4"]),
        (["-DCONFIG_IDF_TARGET_ESP32P4", "-DMODEL_ARENA_SIZE=7"], 7),
        (["-D__ARM_FEATURE_DSP"], arenas["cortex-m4"]),
        (["-D__ARM_FEATURE_DSP", "-D__ARM_FEATURE_MVE"], arenas["cortex-m55"]),
        (["-DCONFIG_IDF_TARGET_ESP32S3"], arenas["esp32-s3"]),
    ):
        assert int(subprocess.check_output(["gcc", "-E", "-P", *macros, "size.c"]).split()[-1]) == expected
    p4 = subprocess.run(
        ["gcc", "-E", "-DCONFIG_IDF_TARGET_ESP32P4", "size.c"], capture_output=True, text=True
    )
    assert p4.returncode and "Define MODEL_ARENA_SIZE" in p4.stderr


def test_a_near_tie_goes_as_on_the_board(firmware):
    content, spec = firmware.path.read_bytes(), firmware.card.network
    frames = (Image.fromarray(each) for _, each in pieces(10, (120, 160), 2))
    photos = torch.tensor(
        np.array([as_pixels(each, spec.image_size, spec.channels) for each in frames])
    ).float()
    leads, shares = (
        InRuntime("tflite", content)(photos / 255).diff(),
        torch.linspace(0, 1, 400)[:, None, None, None],
    )
    images = photos[leads.argmin()].lerp(photos[leads.argmax()], shares).round() / 255
    found = InRuntime("tflite", content, as_on_a_board=True)(images)
    expected = converter("tflite").Runner(content, 1, by_reference=True)(images)
    nearest = (expected[:, 0] - expected[:, 1]).abs().argsort()[:5]
    assert found.argmax(1).equal(expected.argmax(1)) and len(found.argmax(1).unique()) == 2
    torch.testing.assert_close(found[nearest], expected[nearest], atol=1e-4, rtol=0)
