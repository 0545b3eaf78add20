"""`fit`, from a donor."""

from pathlib import Path

import pytest

import lonas
from lonas.spaces.pretrained.donor import donor_named
from lonas.spaces.pretrained.genome import as_text
from tests.support import invoke, refusal, shorten_fits


@pytest.fixture
def tiny_by_default(donor, monkeypatch):
    shorten_fits(monkeypatch, 8)
    tiny = donor_named(str(donor))
    monkeypatch.setattr("lonas.spaces.pretrained.donor._donor", lambda *_: tiny)


def test_fit_takes_a_donor_where_one_suits(tiny_by_default, photos, caplog):
    result = lonas.fit(photos, "auto", max_flash="40kB")
    assert (
        result.genome.startswith("pretrained:")
        and result.donor.startswith("tiny (mit")
        and result.within_limits
    )
    assert "another space" in refusal(
        "fit", photos, "--out", "auto", "--max-flash", "40kB", "--space", "lean"
    )
    assert (
        lonas.fit(photos, "small", max_flash="9kB").donor is None and "too small for a pruned" in caplog.text
    )


def test_where_the_whole_donor_fits_there_is_no_search(tiny_by_default, donor, photos):
    result = lonas.fit(photos, "whole", format="tflite")
    assert result.genome == as_text(donor_named(str(donor)).blocks) and result.image_size == (48, 48)
    assert not Path("whole/checkpoint.json").exists() and "pretrained:" in invoke("show", "whole").stdout
