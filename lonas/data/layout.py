"""The class and split of each image in a folder. docs/own-images.md has the rules."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import combinations
from pathlib import Path

from lonas.data.label_files import entries_by_label_files, label_files_in
from lonas.data.split_names import (
    EVALUATION,
    TEST,
    TRAIN,
    UNLABELLED,
    VALIDATION,
    split_of,
    subject_of,
    words_of,
)
from lonas.data.tree import Entry, Folder, read_tree
from lonas.errors import LonasError

_MASKS = {"mask", "masks", "segmentation", "segmentations", "annotation", "annotations", "groundtruth", "gt"}


def list_images(
    source: Path, notices: list[str], known_classes: Collection[str] | None = None
) -> list[Entry]:
    """`source` is a folder or a label file. With a model's `known_classes`, no training split is needed."""
    if source.is_file():
        return entries_by_label_files([source], read_tree(source.parent), notices)
    return _Layout(notices, known_classes).entries(read_tree(source))


class _Layout:
    def __init__(self, notices: list[str], known_classes: Collection[str] | None) -> None:
        self._notices, self._for_training = notices, known_classes is None
        self._classes = set(known_classes or ())

    def entries(self, top: Folder) -> list[Entry]:
        root = self._unwrapped(top)
        splits = self._split_folders(root)
        main = splits.get(TRAIN) or next(iter(splits.values()))
        between = [
            each for each in top.walk() if main.path.is_relative_to(each.path) or each in splits.values()
        ]
        label_files = label_files_in([*between, *(main.filled if self._is_unlabelled(main) else ())])
        if label_files and self._is_unlabelled(main):
            return entries_by_label_files(label_files, top, self._notices)
        if root is not top and self._for_training and split_of(root.name) in (TEST, VALIDATION):
            raise _no_train_folder(root)
        if loose := [
            path
            for each in between
            if each is not root and root.path.is_relative_to(each.path)
            for path in each.images
        ]:
            self._notices.append(f"Ignoring images outside {root.path}: {len(loose)}, such as {loose[0]}.")
        if root is not top and not split_of(root.name):
            self._notices.append(f"Reading {root.path}, the only folder of images in {top.path}.")
        entries = [
            entry
            for split in sorted(splits, key=TRAIN.__ne__)
            for entry in self._split_entries(split, splits[split], splits[split] is main)
        ]
        entries = self._checked_against(label_files, entries, top)
        self._check_classes(entries, main, splits)
        return entries

    def _unwrapped(self, folder: Folder) -> Folder:
        """Go down through folders that hold only one other, as an unpacked archive leaves them."""
        while len(folder.filled) == 1 and folder.filled[0].name not in self._classes:
            inner = folder.filled[0]
            if not inner.filled or len(folder.images) >= len(inner.all_images()):
                break
            # Beside an empty folder it may be a class, unless it has splits or is one.
            is_of_splits = any(split_of(each.name) for each in (inner, *inner.filled))
            if not is_of_splits and any(not each.other_files for each in folder.folders if each is not inner):
                break
            folder = inner
        return folder

    def _is_unlabelled(self, folder: Folder) -> bool:
        """Whether it has no class folders, or just one whose name says nothing."""
        if len(folder.filled) != 1:
            return not folder.filled
        name = folder.filled[0].name
        says_nothing = subject_of(name) in ([], ["unknown"], subject_of(folder.name)) and bool(words_of(name))
        return name not in self._classes and says_nothing

    def _split_folders(self, root: Folder) -> dict[str, Folder]:
        named = {
            each: split
            for each in root.filled
            if each.name not in self._classes and (split := split_of(each.name))
        }
        if not self._are_splits(named, root):
            return {TRAIN if self._for_training else TEST: root}
        splits: dict[str, Folder] = {}
        sources: dict[str, Folder] = {}
        for folder, split in named.items():
            if split == EVALUATION:
                split = VALIDATION if TEST in named.values() else TEST
            inner = self._unwrapped(folder) if not self._holds_known_class(folder) else folder
            if split == UNLABELLED or (split in splits and split != TRAIN and self._is_unlabelled(inner)):
                self._leave_out(folder)
            elif split in splits and not (split != TRAIN and self._is_unlabelled(splits[split])):
                raise LonasError(
                    f"{sources[split].path} and {folder.path} are the same split. Keep one of them."
                )
            else:
                if split in splits:
                    self._leave_out(sources[split])
                splits[split], sources[split] = inner, folder
            if split == TRAIN and self._for_training:
                self._classes = {each.name for each in inner.filled} if len(inner.filled) > 1 else set()
        if TRAIN not in splits and (self._for_training or not splits):
            raise _no_train_folder(next(iter(named)))
        others = [each for each in root.filled if each not in named]
        if others and len(named) == 1:
            raise LonasError(
                f"{next(iter(named)).path} could be the {'training split' if TRAIN in splits else 'split'}, "
                f"or a class beside {others[0].name}. Pass it "
                "as --dataset if it is the split, or rename it if it is a class."
            )
        self._notices += [f"Ignoring {other.path}, which is not train, val or test." for other in others]
        if root.images:
            self._notices.append(
                f"Ignoring images in no split: {len(root.images)}, such as {root.images[0]}."
            )
        # The training split's classes tell a wrapper from a lone class, so the others are unwrapped again.
        return {
            split: splits[split] if split == TRAIN else self._unwrapped(each)
            for split, each in sources.items()
        }

    def _holds_known_class(self, folder: Folder) -> bool:
        return any(each.name in self._classes for each in folder.filled)

    def _are_splits(self, named: dict[Folder, str], root: Folder) -> bool:
        """A class may be called train or test_tube. Splits are named alike, or hold folders of their own."""
        labelled = {folder: split for folder, split in named.items() if split != UNLABELLED}
        if any(each.filled and not subject_of(each.name) for each in labelled):
            return True
        for (first, its_split), (second, other_split) in combinations(named.items(), 2):
            shared = {each.name for each in first.filled} & {each.name for each in second.filled}
            if its_split != other_split and (
                len(shared) > 1 or subject_of(first.name) == subject_of(second.name)
            ):
                return True
        return len(named) == len(root.filled) and any(len(each.filled) > 1 for each in labelled)

    def _leave_out(self, folder: Folder) -> None:
        self._notices.append(
            f"Leaving out {folder.path}: it has no class folders, so its images are unlabelled."
        )

    def _split_entries(self, split: str, folder: Folder, is_main: bool) -> list[Entry]:
        if broken := [path for path in folder.other_files if not path.suffix and not path.exists()]:
            raise LonasError(f"{broken[0]} is a broken link.")
        if self._is_unlabelled(folder) and (folder.images or folder.filled):
            if is_main:
                raise LonasError(
                    f"{folder.path} holds images but no class folders. Make a folder for each class, "
                    "or put a CSV of file names and labels beside it."
                )
            self._leave_out(folder)
            return []
        if folder.images:
            self._notices.append(
                f"Ignoring images in no class folder: {len(folder.images)}, such as {folder.images[0]}."
            )
        classes = self._class_folders(folder, split)
        if ignored := [path for each in classes for inner in each.walk() for path in inner.other_files]:
            self._notices.append(
                f"Ignoring files with no image suffix: {len(ignored)}, such as {ignored[0]}."
            )
        self._warn_of_masks(classes)
        inside = self._splits_inside(classes) if is_main else {}
        return [
            Entry(path, inside.get(part.name, split) if part is not each else split, each.name)
            for each in classes
            for part in (each, *each.filled)
            if inside.get(part.name) != UNLABELLED or part is each
            for path in (part.images if part is each else part.all_images())
        ]

    def _class_folders(self, folder: Folder, split: str) -> list[Folder]:
        names, classes = {each.name for each in folder.filled}, []
        for each in folder.folders:
            if not (each.images or each.filled):
                if split == TRAIN and self._for_training:
                    raise _empty_class(each)
            elif len(names & {inner.name for inner in each.walk()} - {each.name}) > 1:
                self._notices.append(
                    f"Leaving out {each.path}: it holds the other classes again, so it is not one."
                )
            else:
                classes.append(each)
        return classes

    def _warn_of_masks(self, classes: list[Folder]) -> None:
        masks = [
            inner for each in classes for inner in each.walk() if inner.images and _is_of_masks(inner.name)
        ]
        # A class may be about masks, as in with_mask.
        if masks := [each for each in masks if each not in classes or len(words_of(each.name)) == 1]:
            self._notices.append(
                f"Folders that look like masks are being read as images: {len(masks)}, such as "
                f"{masks[0].path}. "
                "Move them away unless that is meant."
            )

    def _splits_inside(self, classes: list[Folder]) -> dict[str, str]:
        """Return the splits of a layout like CLASS/train. Refuse 'classes' that all hold the same folders."""
        held = [
            {inner.name for inner in self._unwrapped(each).filled if not _is_of_masks(inner.name)}
            for each in classes
        ]
        direct = {inner.name for each in classes for inner in each.filled}
        splits = {name: split for name in direct if (split := split_of(name))}
        if TRAIN in splits.values() and len(set(splits.values())) > 1 and len(splits) == len(direct):
            self._notices.append(f"Taking the splits from inside each class: {', '.join(sorted(splits))}.")
            for_evaluation = VALIDATION if TEST in splits.values() else TEST
            return {name: for_evaluation if split == EVALUATION else split for name, split in splits.items()}
        if any(split in (TEST, VALIDATION) and not subject_of(name) for name, split in splits.items()):
            self._notices.append(
                f"The folders {', '.join(sorted(splits))} inside the classes are not taken as splits: all "
                "their images are used alike."
            )
        nested = [names for names in held if names]
        shared = set.intersection(*nested) if len(nested) > 1 else set()
        # One flat folder among them may be an unlabelled split.
        is_nearly_all = len(nested) >= len(held) - (len(held) == 3)
        is_known = not self._for_training and {each.name for each in classes} <= self._classes
        if is_nearly_all and len(shared) > 1 and 2 * len(shared) > max(map(len, nested)) and not is_known:
            raise LonasError(
                f"{_some(each.name for each in classes)} in {classes[0].path.parent} hold the same folders "
                f"({_some(sorted(shared))}), so those look like the classes. If these are splits, rename "
                "them train, "
                "val and test, or pass one as --dataset. If they are the classes, move the images up into "
                "them."
            )
        return {}

    def _checked_against(self, label_files: list[Path], entries: list[Entry], top: Folder) -> list[Entry]:
        """A label file beside class folders must agree with them, unless those are parts of one batch."""
        notices: list[str] = []
        try:
            listed = entries_by_label_files(label_files, top, notices, by_header=True) if label_files else []
        except LonasError:
            self._notices.append(f"The classes are the folders. {label_files[0]} is not used.")
            return entries
        by_folder, labels = {entry.path: entry.label for entry in entries}, defaultdict(set)
        for entry in listed:
            labels[by_folder.get(entry.path)].add(entry.label)
        if all(len(found) == 1 for folder, found in labels.items() if folder is not None):
            return entries
        if len({tuple(subject_of(label)) for label in by_folder.values()}) == 1 and not labels.keys() & {
            each.label for each in listed
        }:
            self._notices += notices
            return listed
        raise LonasError(
            f"The folders in {top.path} and {label_files[0].name} give different classes. Pass that file as "
            "--dataset to use its labels, or move it away to use the folders."
        )

    def _check_classes(self, entries: list[Entry], main: Folder, splits: dict[str, Folder]) -> None:
        if not self._for_training:
            if not entries:
                raise LonasError(f"{main.path} has no images in class folders.")
            return
        classes = {entry.label for entry in entries if entry.split == TRAIN}
        if len(classes) < 2:
            found = f"only one class, '{min(classes)}'" if classes else "no class folders"
            raise LonasError(f"{main.path} has {found}. A classifier needs at least two classes.")
        for split, label in dict.fromkeys((entry.split, entry.label) for entry in entries):
            if label not in classes:
                hint = (
                    " Names must match, letter case included."
                    if label.casefold() in map(str.casefold, classes)
                    else ""
                )
                place = splits[split].path if split in splits else f"the {split} split"
                raise LonasError(
                    f"The class '{label}' is in {place} but not in the training split, {main.path}.{hint}"
                )


def _is_of_masks(name: str) -> bool:
    return bool(_MASKS & {*words_of(name), re.sub(r"[\W_]", "", name.lower())})


def _some(names: Iterable[str]) -> str:
    listed = list(names)
    return ", ".join(listed[:4]) + (", ..." if len(listed) > 4 else "")


def _no_train_folder(split: Folder) -> LonasError:
    return LonasError(
        f"{split.path} looks like a split, but has no train folder beside it. To train on it, pass it as "
        "--dataset."
    )


def _empty_class(folder: Folder) -> LonasError:
    suffixes = sorted({path.suffix.lower() for each in folder.walk() for path in each.other_files} - {""})
    if suffixes:
        return LonasError(
            f"The class folder {folder.path} has only {_some(suffixes)} files, which lonas does not read. "
            "Convert them to PNG or JPEG, or move the folder away."
        )
    return LonasError(f"The class folder {folder.path} has no images. Fill it, or remove it.")
