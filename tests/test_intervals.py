import pytest
from scipy.stats import binomtest

from lonas.quantities.intervals import interval_of
from lonas.runs.evaluation import Evaluation


@pytest.mark.parametrize(("right", "images"), [(2, 2), (0, 5), (7, 10), (640, 736)])
def test_the_interval_is_wilsons(right, images):
    expected = binomtest(right, images).proportion_ci(method="wilson")
    assert interval_of(100 * right / images, images) == pytest.approx(
        (100 * expected.low, 100 * expected.high), abs=1e-9
    )


@pytest.mark.parametrize(
    ("confusion", "verdict"),
    [
        ([(0, 0, 900), (1, 0, 100)], "no better than chance"),
        ([(0, 0, 6), (0, 1, 4), (1, 1, 6), (1, 0, 4)], "too few test images to tell"),
        ([(0, 0, 1), (1, 1, 1)], "too few test images to tell"),
        ([(1, 1, 40)], "too few test images to tell"),
        ([(0, 0, 800), (0, 1, 100), (1, 1, 70), (1, 0, 30)], "better than chance"),
    ],
)
def test_chance_is_judged_by_balanced_accuracy_and_its_interval(confusion, verdict):
    evaluation = Evaluation(classes=["a", "b"], confusion=confusion)
    assert (evaluation.verdict, evaluation.beats_chance) == (verdict, verdict == "better than chance")


def test_a_good_accuracy_does_not_hide_a_missed_class():
    confusion = [(0, 0, 138), (0, 1, 4), (1, 1, 24), (1, 0, 34)]
    assert Evaluation(classes=["good", "defect", "rare"], confusion=confusion).classes_in_words == [
        "Recall of each class: defect 41% (24 of 58), good 97% (138 of 142).",
        "The classes are uneven: always answering good gets 71.0%.",
        "Not measured, for want of test images: rare.",
    ]
    many = Evaluation(classes=list("abcdefghijkl"), confusion=[(n, n * (n != 7), 5) for n in range(12)])
    assert many.classes_in_words[0].startswith("Recall of the worst 5 of 12 classes: h 0% (0 of 5), a 100%")
