import re

import pytest

from lonas import LonasError
from lonas.settings.config import configuration_of, merge_sources, read_config
from lonas.settings.fields import Settings
from lonas.settings.recipe import TrainingSettings
from tests.support import ROOT

CLEAN = 'max_params = "500k"\nfitness = "blend"\n[group_weights]\n8 = 2\n16 = 1\n'


def settings_in(tmp_path, content, **given):
    (tmp_path / "s.toml").write_bytes(content)
    return configuration_of(merge_sources(None, read_config(tmp_path / "s.toml"), given)).search


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("max_params", "Max-Params").replace("blend", "Blend").encode(),
        CLEAN.replace('"500k"', "5e5").encode(),
    ],
)
def test_files_as_people_save_them(tmp_path, content):
    expected = Settings(max_params=500_000, fitness="blend", group_weights={8: 2, 16: 1})
    assert settings_in(tmp_path, content) == expected


def test_arguments_beat_the_file_and_the_file_beats_the_preset(tmp_path):
    settings = settings_in(tmp_path, b'preset = "paper"\ndraws = 4\nseed = 1', seed=2)
    assert (settings.ntk, settings.limits["max_params"], settings.draws, settings.seed) == (
        "exact",
        None,
        4,
        2,
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"populaton = 9", "Did you mean 'population'"),
        (b"max_params = 2M", "not valid TOML.*line 1"),
        (b"", "no settings"),
        (b'dataset = "C:\\Users"', "backslash"),
        (b"flips = False", "Write false"),
        (b"[search]\nseed = 1", "top level"),
        (b"max-params = 1\nmax_params = 2", "twice"),
        ("seed = 1".encode("utf-16"), "UTF-8"),
        (b"units = [4, 2]", "4 is more than 2"),
        (b"min_product = 5000", "no group and width"),
        (b"generations = 40000", "limit is 50,000"),
        pytest.param(b"#" * 2**21, "limit", id="huge"),
    ],
)
def test_bad_files(tmp_path, content, cause):
    with pytest.raises(LonasError, match=cause):
        settings_in(tmp_path, content)


def test_stages_scale_with_the_generations():
    assert [Settings(generations=count).plan.stage_ends for count in (50, 10, 0)] == [
        (15, 30),
        (3, 6),
        (0, 0),
    ]


def test_every_setting_is_documented():
    assert {
        *Settings().model_dump(),
        *Settings(space="lean").model_dump(),
        *TrainingSettings.model_fields,
    } <= set(re.findall(r"`(\w+)`", (ROOT / "docs/settings.md").read_text()))
