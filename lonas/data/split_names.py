"""Which split a name such as seg_train, Validation-Set or test1 stands for."""

import re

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


def means_no_label(name: str) -> bool:
    """Not 'unknown', 'none' or 'other', which are real classes in many sets."""
    return bool(
        re.fullmatch(
            r"no(label|tag)s?|(un|not)(labell?ed|tagged|annotated)", re.sub(r"[\W_]", "", name.lower())
        )
    )
