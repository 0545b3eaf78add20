"""A part of a donor, searched and fine-tuned on a GPU."""

import pytest

import lonas
from tests.pretrained.support import CUT, SMALL

pytestmark = pytest.mark.gpu


def test_a_search_ranks_as_on_the_cpu(donor, photos):
    settings = SMALL | {"donor": str(donor), "max_params": "30k"}
    on_cpu, on_gpu = (lonas.search(photos, name, device=name, **settings).best for name in ("cpu", "cuda"))
    assert on_gpu.genome == on_cpu.genome


def test_a_part_learns_beside_its_donor(donor, photos):
    result = lonas.retrain(CUT, 30, "model", dataset=str(photos), donor=str(donor), device="cuda")
    assert result.test_accuracy == 100


@pytest.mark.parametrize("space", ["pretrained", "lean"])
def test_a_fit_gives_a_file_that_knows_the_colours(donor, photos, space):
    pytest.importorskip("onnxruntime")
    donors = {"donor": str(donor)} if space == "pretrained" else {}
    result = lonas.fit(photos, "run", time=150, max_params="30k", space=space, device="cuda", **donors)
    assert result.exported_accuracy == 100
