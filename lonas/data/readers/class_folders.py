"""Whether the folders of one split really are its classes."""

from collections.abc import Collection
from pathlib import PurePosixPath
from zipfile import BadZipFile, ZipFile

from lonas.data.readers.finder import has_suffix
from lonas.data.readers.masks import is_of_masks
from lonas.data.readers.split_names import (
    EVALUATION,
    TEST,
    TRAIN,
    VALIDATION,
    split_of,
    subject_of,
    without_a_label,
    words_of,
)
from lonas.data.readers.tree import ARCHIVES, Folder, printable
from lonas.data.reading import Reading
from lonas.errors import LonasError, a_few

_BESIDE_A_DATA_SET = {
    "example",
    "examples",
    "sample",
    "docs",
    "doc",
    "assets",
    "figures",
    "screenshots",
    "demo",
}


def unwrapped(folder: Folder, classes: Collection[str] = ()) -> Folder:
    """Go down through folders that hold only one other, as an unpacked archive leaves them."""
    while len(folder.filled) == 1 and folder.filled[0].name not in classes:
        inner = folder.filled[0]
        if not inner.filled or len(folder.images) >= len(inner.all_images()):
            break
        # Beside an empty folder it may be a class, unless it has splits or is one.
        is_of_splits = any(split_of(each.name) for each in (inner, *inner.filled))
        if not is_of_splits and any(not each.other_files for each in folder.folders if each is not inner):
            break
        folder = inner
    return folder


def class_folders(folder: Folder, reading: Reading, notices: list[str]) -> list[Folder]:
    names, classes = {each.name for each in folder.filled}, []
    unlabelled = without_a_label(names, reading)
    for each in folder.filled:
        if len(names & {inner.name for inner in each.walk()} - {each.name}) > 1:
            notices.append(f"Leaving out {each.path}: it holds the other classes again, so it is not one.")
        elif each.name in unlabelled:
            notices.append(
                f"Leaving out {each.path}: its name says that its images have no label. If it is a class, "
                "add --keep-all-classes."
            )
        else:
            classes.append(each)
    inner_folders = [inner for each in classes for inner in each.walk()]
    if ignored := [path for each in inner_folders for path in each.other_files]:
        notices.append(f"Ignoring files with no image suffix: {len(ignored)}, such as {ignored[0]}.")
    return classes


def check_merged_folders(classes: list[Folder], notices: list[str]) -> None:
    """A class that is only other folders may be a group of classes, or the whole data set."""
    parts = {
        each: [inner.name for inner in unwrapped(each).filled if not is_of_masks(inner.name)]
        for each in classes
        if not each.images
    }
    merged = {each: names for each, names in parts.items() if len(names) > 1}
    if len(merged) == 1:
        ((holder, names),) = merged.items()
        others = [each.name for each in classes if each is not holder]
        if others and (_is_no_class(holder.name) or all(map(_is_no_class, others))):
            raise LonasError(
                f"{holder.path} seems to hold the classes ({a_few(names)}), and to be no class beside "
                f"{a_few(others)}. If so, pass it as --dataset. If it is a class, move its images up into it."
            )
    if merged:
        listed = a_few(f"{each.name} ({a_few(names, 3)})" for each, names in merged.items())
        notices.append(
            f"These classes each merge several folders: {listed}. To tell those apart, move them up."
        )


def _is_no_class(name: str) -> bool:
    return bool(words_of(name)) and set(subject_of(name)) <= _BESIDE_A_DATA_SET


def check_archives(folder: Folder, notices: list[str]) -> None:
    """An archive beside the class folders is either what they came from, or a class that is still packed."""
    classes = {each.name for each in folder.filled}
    for path in (each for each in folder.other_files if each.suffix.lower() in ARCHIVES):
        if printable(path.name).partition(".")[0] in {*classes, folder.name}:
            continue
        try:
            with ZipFile(path) as archive:
                images = [PurePosixPath(name) for name in archive.namelist() if has_suffix(name)]
        except (BadZipFile, OSError, ValueError, NotImplementedError):
            notices.append(f"Ignoring the archive {path}. If it is a class, unpack it.")
            continue
        known = {each.name for each in folder.all_images()}
        if images and not any(classes & set(each.parts) and each.name in known for each in images):
            raise LonasError(
                f"{path} holds images, and lies among the class folders. If it is a class, unpack it. "
                "If not, move it away."
            )


def refuse_empty_classes(folder: Folder) -> None:
    for empty in (each for each in folder.folders if not (each.images or each.filled)):
        if suffixes := {path.suffix.lower() for each in empty.walk() for path in each.other_files} - {""}:
            raise LonasError(
                f"The class folder {empty.path} has only {a_few(sorted(suffixes))} files, which lonas does "
                "not read. Convert them to PNG or JPEG, or move the folder away."
            )
        raise LonasError(f"The class folder {empty.path} has no images. Fill it, or remove it.")


def splits_inside(classes: list[Folder], notices: list[str]) -> dict[str, str]:
    """Return the split of each sub-folder's name, in a layout like CLASS/train."""
    for each in classes:
        if any(split_of(inner.name) == TRAIN and len(inner.filled) > 1 for inner in unwrapped(each).filled):
            raise LonasError(
                f"{each.path} has a training split with classes of its own, so it is not a class. "
                "Pass it as --dataset."
            )
    names = {inner.name for each in classes for inner in each.filled}
    splits = {name: split for name in sorted(names) if (split := split_of(name))}
    if TRAIN in splits.values() and len(set(splits.values())) > 1 and len(splits) == len(names):
        notices.append(f"Taking the splits from inside each class: {', '.join(splits)}.")
        for_evaluation = VALIDATION if TEST in splits.values() else TEST
        return {name: for_evaluation if split == EVALUATION else split for name, split in splits.items()}
    if any(split in (TEST, VALIDATION) and not subject_of(name) for name, split in splits.items()):
        notices.append(
            f"The folders {', '.join(splits)} inside the classes are not taken as splits: "
            "all their images are used alike."
        )
    return {}


def refuse_classes_of_classes(classes: list[Folder]) -> None:
    """Folders that all hold the same folders are splits, in whatever language they are named."""
    held = [
        {inner.name for inner in unwrapped(each).filled if not is_of_masks(inner.name)} for each in classes
    ]
    nested = [names for names in held if names]
    # The third of three may be an unlabelled split.
    if len(nested) < max(2, len(held) - (len(held) == 3)):
        return
    shared, most = set.intersection(*nested), max(nested, key=len)
    are_parts_of_one = any(map(subject_of, shared)) and all(each <= most for each in nested)
    if len(most) > 1 and (2 * len(shared) > len(most) or are_parts_of_one):
        raise LonasError(
            f"{a_few(each.name for each in classes)} in {classes[0].path.parent} hold the same folders "
            f"({a_few(sorted(most))}), so those look like the classes. If these are splits, rename them "
            "train, val and test, or pass one as --dataset. If they are classes, move their images up."
        )
