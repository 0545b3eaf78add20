"""Which split a name such as seg_train, Validation-Set or test1 stands for."""

import re
from collections.abc import Collection
from pathlib import Path

from lonas.data.readers.tree import Folder
from lonas.data.reading import Reading

TRAIN, VALIDATION, TEST = "train", "validation", "test"
UNLABELLED = "unlabelled"
# Stands for the test split, or for the validation split where there is another.
EVALUATION = "evaluation"
# The words of lonas 0.1, and of the names in an .npz.
PLAIN_SPLITS = dict.fromkeys(("train", "training"), TRAIN) | dict.fromkeys(("test", "testing"), TEST)
PLAIN_SPLITS |= dict.fromkeys(("val", "valid", "validation"), VALIDATION)
_SPLITS = PLAIN_SPLITS | dict.fromkeys(("validate", "validating", "dev"), VALIDATION)
_SPLITS |= {"trainval": TRAIN, "holdout": TEST, "eval": EVALUATION, "evaluation": EVALUATION}
_SPLITS |= dict.fromkeys(("pred", "predict", "prediction", "predictions", "inference"), UNLABELLED)
_SPLITS |= dict.fromkeys(("unlabelled", "unlabeled"), UNLABELLED)
_FILLER = "datasets?|data|sets?|splits?|images?|imgs?|photos?|pictures?|pics"
_FILLER += "|files|folder|dir|samples|part|batch|jpe?g|png"
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+")
_GLUED = re.compile(f"(?:{_FILLER})?({'|'.join(_SPLITS)})(?:{_FILLER})?")


def words_of(name: str) -> list[str]:
    """Any separator, digit or change of case ends a word."""
    whole = [word.lower() for word in re.findall(r"[^\W\d_]+", name)]
    words = whole if any(map(_GLUED.fullmatch, whole)) else [word.lower() for word in _WORDS.findall(name)]
    return [match[1] if (match := _GLUED.fullmatch(word)) else word for word in words]


def split_of(name: str) -> str | None:
    splits = {_SPLITS[word] for word in words_of(name) if word in _SPLITS}
    if UNLABELLED in splits:
        return UNLABELLED
    if splits == {TRAIN, VALIDATION}:
        return TRAIN
    return splits.pop() if len(splits) == 1 else None


def subject_of(name: str) -> list[str]:
    """Its words besides the split's and fillers: none for training_set, and 'steam' for steam_train."""
    return [word for word in words_of(name) if word not in _SPLITS and not re.fullmatch(_FILLER, word)]


def _means_no_label(name: str) -> bool:
    """Not 'unknown', 'none' or 'other', which are real classes in many sets."""
    return bool(
        re.fullmatch(
            r"no(label|tag)s?|(un|not)(labell?ed|tagged|annotated)", re.sub(r"[\W_]", "", name.lower())
        )
    )


def without_a_label(names: Collection[str], reading: Reading) -> set[str]:
    """Beside good_label and torn_label, no_label is a class of bottles."""
    found = set(filter(_means_no_label, names))
    are_of_labels = any({"label", "tag"} & set(words_of(name)) for name in names if name not in found)
    if reading.keep_all_classes or not reading.vets_labels or (are_of_labels and reading.reads_names):
        return set()
    return found


def split_by_place(path: Path, top: Folder) -> str | None:
    """The innermost folder that names a split decides."""
    parts = path.parent.relative_to(top.path).parts if path.is_relative_to(top.path) else ()
    return next(filter(None, map(split_of, reversed(parts))), None)


def splits_by_place(top: Folder) -> dict[Path, str | None]:
    return {
        path: split
        for folder in top.walk()
        for split in [split_by_place(folder.path / "_", top)]
        for path in folder.images
    }
