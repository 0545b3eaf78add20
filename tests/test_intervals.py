import pytest
from scipy.stats import binomtest

from lonas.intervals import interval_of
from lonas.runs.summary import Evaluation


@pytest.mark.parametrize(("right", "images"), [(2, 2), (0, 5), (7, 10), (640, 736)])
def test_the_interval_is_wilsons(right, images):
    expected = binomtest(right, images).proportion_ci(method="wilson")
    assert interval_of(100 * right / images, images) == pytest.approx(
        (100 * expected.low, 100 * expected.high), abs=1e-9
    )


@pytest.mark.parametrize(
    ("confusion", "beats_chance"),
    [
        ([(0, 0, 900), (1, 0, 100)], False),
        ([(0, 0, 6), (0, 1, 4), (1, 1, 6), (1, 0, 4)], False),
        ([(0, 0, 800), (0, 1, 100), (1, 1, 70), (1, 0, 30)], True),
    ],
)
def test_chance_is_judged_by_balanced_accuracy_and_its_interval(confusion, beats_chance):
    assert Evaluation(classes=["a", "b"], confusion=confusion).beats_chance == beats_chance
