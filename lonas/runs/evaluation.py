"""A classifier's answers on some test images, and the figures that follow from them. No torch."""

from collections import Counter
from statistics import fmean
from typing import Literal, NamedTuple

from pydantic import BaseModel

from lonas.errors import a_few, visible
from lonas.quantities.intervals import Interval, accuracy_in_words, interval_of, span

# A model this share of the way from chance to no mistakes has learnt something.
USEFUL_SHARE = 0.25
CLASSES_LISTED, WORST_LISTED = 10, 5
# The largest class has this many times the images of the smallest.
UNEVEN = 1.5
Verdict = Literal["better than chance", "too few test images to tell", "no better than chance"]


class ClassResult(NamedTuple):
    name: str
    images: int
    accuracy: float


class Rate(NamedTuple):
    hits: int
    images: int
    percent: float
    interval: Interval

    def __str__(self) -> str:
        return f"{self.percent:.1f}% ({self.hits:,} of {self.images:,}; 95% interval: {span(self.interval)})"


class Evaluation(BaseModel):
    """Accuracies are in percent."""

    classes: list[str]
    confusion: list[tuple[int, int, int]]
    """(true class, predicted class, images), for the pairs that occur."""
    independence: float = 1.0
    """Below 1 where some images are copies of each other, which widens the intervals."""
    test_set: str | None = None
    """The same wherever the same images were tested on. Files of 0.3 and earlier do not say."""
    rejected: int | None = None
    """The images that it took for none of its classes, if it can. They count by their labels all the same."""
    recall_target: tuple[int, float] | None = None
    """The class that has a threshold of its own, and the recall that it was set for."""

    @property
    def images(self) -> int:
        return sum(count for _, _, count in self.confusion)

    @property
    def accuracy(self) -> float:
        return (
            100 * sum(count for true, predicted, count in self.confusion if true == predicted) / self.images
        )

    @property
    def per_class(self) -> list[ClassResult]:
        """The classes that have images in the split."""
        images: Counter[int] = Counter()
        right: Counter[int] = Counter()
        for true, predicted, count in self.confusion:
            images[true] += count
            right[true] += count * (true == predicted)
        return [
            ClassResult(self.classes[label], count, 100 * right[label] / count)
            for label, count in images.items()
        ]

    @property
    def balanced_accuracy(self) -> float:
        return fmean(result.accuracy for result in self.per_class)

    def interval_of(self, accuracy: float, images: float | None = None) -> Interval:
        return interval_of(accuracy, max(1, self.independence * (images or self.images)))

    @property
    def interval(self) -> Interval:
        return self.interval_of(self.accuracy)

    @property
    def balanced_interval(self) -> Interval:
        """The rarest classes set its width."""
        results = self.per_class
        return self.interval_of(
            self.balanced_accuracy, len(results) ** 2 / sum(1 / each.images for each in results)
        )

    def _rate(self, hits: int, images: int) -> Rate | None:
        if not images:
            return None
        return Rate(hits, images, 100 * hits / images, self.interval_of(100 * hits / images, images))

    def recall_and_false_alarms(self, label: int) -> tuple[Rate | None, Rate | None]:
        """The share of that class's images that get its label, and the share of the others' that do."""
        counts: Counter[tuple[bool, bool]] = Counter()
        for true, predicted, count in self.confusion:
            counts[true == label, predicted == label] += count
        own, others = (
            self._rate(counts[each, True], counts[each, True] + counts[each, False]) for each in (True, False)
        )
        return own, others

    @property
    def operating_point_in_words(self) -> str:
        if not self.recall_target:
            return ""
        label, target = self.recall_target
        recall, false_alarms = (each or "not measured" for each in self.recall_and_false_alarms(label))
        return (
            f"The threshold of {visible(self.classes[label])} was set for a recall of {target:g}%. On the "
            f"test images, its recall is {recall}, and the false alarms are {false_alarms}."
        )

    @property
    def rejection_in_words(self) -> str:
        if self.rejected is None:
            return ""
        rate = self._rate(self.rejected, self.images)
        return f"Test images that it wrongly calls none of its classes: {rate}."

    @property
    def verdict(self) -> Verdict:
        """By balanced accuracy, since always naming the commonest class learns nothing."""
        chance, (low, high) = 100 / len(self.per_class), self.balanced_interval
        if low > chance:
            return "better than chance"
        is_open = len(self.per_class) < 2 or high > chance + USEFUL_SHARE * (100 - chance)
        return "too few test images to tell" if is_open else "no better than chance"

    @property
    def beats_chance(self) -> bool:
        return self.verdict == "better than chance"

    @property
    def doubt(self) -> str | None:
        if self.verdict == "no better than chance":
            return "Do not use this model: it is no better than chance. Check the labels."
        if self.verdict == "too few test images to tell":
            return (
                "There are too few distinct test images to tell whether this model is better than chance. "
                "Add more of each class."
            )
        return None

    @property
    def classes_in_words(self) -> list[str]:
        """What the accuracy alone would hide."""
        results = sorted(self.per_class, key=lambda each: each.accuracy)
        shown = results if len(results) <= CLASSES_LISTED else results[:WORST_LISTED]
        recalls = (
            f"{visible(name)} {recall:.0f}% ({round(recall * images / 100)} of {images})"
            for name, images, recall in shown
        )
        title = "each class" if shown is results else f"the worst {len(shown)} of {len(results)} classes"
        lines = [f"Recall of {title}: {', '.join(recalls)}."]
        largest = max(results, key=lambda each: each.images)
        if largest.images >= UNEVEN * min(each.images for each in results):
            share = 100 * largest.images / self.images
            lines.append(
                f"The classes are uneven: always answering {visible(largest.name)} gets {share:.1f}%."
            )
        tested = {each.name for each in results}
        if untested := [visible(name) for name in self.classes if name not in tested]:
            lines.append(f"Not measured, for want of test images: {a_few(untested)}.")
        return lines

    @property
    def in_words(self) -> str:
        return (
            f"{accuracy_in_words(self.accuracy, self.images, self.interval)}; balanced: "
            f"{self.balanced_accuracy:.2f}% ({span(self.balanced_interval)})"
        )
