"""`fit`, from a donor."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import lonas
from lonas.data.sources import load_data
from lonas.fitting import sizing
from lonas.fitting.inheriting import size_for_the_whole
from lonas.fitting.trying import climbed, typical_score
from lonas.loading import network_spec
from lonas.runs.plan import FitPlan
from lonas.settings.fields import Settings
from lonas.spaces.pretrained.donor import donor_named
from lonas.spaces.pretrained.genome import as_text
from lonas.training import timed
from tests.support import invoke, refusal


@pytest.fixture
def tiny_by_default(donor, monkeypatch):
    monkeypatch.setattr(sizing, "MOST_SCORINGS", 8)
    monkeypatch.setattr(timed, "most_epochs", lambda data, best_heat: 8)
    tiny = donor_named(str(donor))
    monkeypatch.setattr("lonas.spaces.pretrained.donor._donor", lambda *_: tiny)


def test_fit_takes_a_donor_where_one_suits(tiny_by_default, photos, caplog):
    result = lonas.fit(photos, "auto", max_flash="40kB")
    assert (
        result.genome.startswith("pretrained:")
        and result.donor.startswith("tiny (mit")
        and result.within_limits
    )
    assert [heat.design for heat in FitPlan.read(Path("auto/fit.json")).heats] == [None, "from scratch"]
    assert "another space" in refusal(
        "fit", photos, "--out", "auto", "--max-flash", "40kB", "--space", "lean"
    )
    assert lonas.fit(photos, "small", max_flash="9kB").donor is None and "too small for a part" in caplog.text


def test_where_the_whole_donor_fits_there_is_no_search(tiny_by_default, donor, photos):
    result = lonas.fit(photos, "whole", format="tflite")
    assert result.genome == as_text(donor_named(str(donor)).blocks) and result.image_size == (48, 48)
    assert not Path("whole/checkpoint.json").exists() and "pretrained:" in invoke("show", "whole").stdout


def test_the_whole_donor_gets_the_largest_images_that_leave_it_some_epochs():
    sizes = [(side, side) for side in (48, 96, 128, 160)]
    chosen = [size_for_the_whole(sizes, epochs * 128**2) for epochs in (100, 5, 4, 2)]
    assert chosen == [(160, 160), (128, 128), (96, 96), None]


@pytest.mark.parametrize(("peak", "tried"), [(32, [16, 24, 32]), (16, [16, 24, 12]), (12, [16, 24, 12, 8])])
def test_sizes_are_tried_while_they_score_better(photos, peak, tried):
    data, seen = load_data(str(photos), image_size=(16, 16)), []

    def score(sized):
        seen.append(sized.train.pixels.shape[2])
        return -abs(seen[-1] - peak)

    sizes = [(side, side) for side in (8, 12, 16, 24, 32)]
    assert climbed(data, sizes, score, lambda: False).image_size == (peak, peak) and seen == tried
    assert climbed(data, sizes, score, lambda: True) is data


def test_fine_grain_gets_a_size_that_shows_it(tiny_by_default, tmp_path, caplog):
    for number in range(40):
        (folder := tmp_path / "grain" / str(number % 2)).mkdir(parents=True, exist_ok=True)
        stripes = 50 * (np.indices((96, 96))[number % 2] % 2)
        noise = np.kron(np.random.default_rng(number).integers(0, 60, (12, 12)), np.ones((8, 8)))
        Image.fromarray((70 + stripes + noise).astype(np.uint8)).save(folder / f"{number}.png")
    settings = Settings(dataset=str(tmp_path / "grain"), space="pretrained", max_flash="40kB")

    def score(side):
        data = load_data(settings.dataset, image_size=(side, side))
        return typical_score(data, settings, settings.space_for(network_spec(data, settings)))

    assert score(96) > score(48) + 0.6
