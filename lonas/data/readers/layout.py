"""The class and split of each image in a folder. docs/own-images.md has the rules."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from itertools import combinations
from pathlib import Path

from lonas.data.dedup.relatives import relatives_among
from lonas.data.readers.class_folders import (
    check_archives,
    check_merged_folders,
    class_folders,
    refuse_classes_of_classes,
    refuse_empty_classes,
    splits_inside,
    unwrapped,
)
from lonas.data.readers.file_names import (
    EXAMPLE_PATTERN,
    entries_by_names,
    has_part,
    refuse_classes_in_the_names,
)
from lonas.data.readers.label_files import NoLabels, columns_of, entries_by_label_files
from lonas.data.readers.label_rows import label_files_in
from lonas.data.readers.masks import without_masks
from lonas.data.readers.other_labels import refuse_other_labels
from lonas.data.readers.split_names import (
    EVALUATION,
    TEST,
    TRAIN,
    UNLABELLED,
    VALIDATION,
    split_of,
    subject_of,
    words_of,
)
from lonas.data.readers.tree import Entry, Folder, read_tree
from lonas.data.reading import Reading
from lonas.errors import LonasError


def list_images(
    source: Path, reading: Reading, notices: list[str], known_classes: Collection[str] | None = None
) -> tuple[list[Entry], dict[str, Sequence[Hashable]]]:
    """Return the images, and what relates them. `source` is a folder or a label file.

    With a model's `known_classes`, no training split is needed.
    """
    top = read_tree(source.parent if source.is_file() else source)
    label_files = [source] if source.is_file() else []
    if has_part(reading.name_pattern, "label"):
        if reading.label_column:
            raise LonasError("The classes come from --label-column or from --name-pattern's label, not both.")
        entries = entries_by_names(top, reading.name_pattern, notices)
        label_files = label_files or label_files_in(top.walk(), reading)
    elif label_files:
        entries = entries_by_label_files(label_files, top, reading, notices)
    else:
        layout = _Layout(top, reading, notices, known_classes)
        entries, label_files = layout.entries(), layout.label_files
    try:
        columns = columns_of(label_files, top, reading) if reading.reads_names or reading.group_column else {}
    except LonasError:  # A file beside the class folders may be no table, and has had its notice.
        if reading.group_column:
            raise
        columns = {}
    return entries, relatives_among(entries, columns, reading)


class _Layout:
    def __init__(
        self, top: Folder, reading: Reading, notices: list[str], known_classes: Collection[str] | None
    ) -> None:
        self._top, self._reading = top, reading
        self._notices, self._for_training = notices, known_classes is None
        self._classes = set(known_classes or ())
        self.label_files: list[Path] = []

    def entries(self) -> list[Entry]:
        top, reading = self._top, self._reading
        root = unwrapped(top, self._classes)
        splits = self._split_folders(root)
        main = splits.get(TRAIN) or next(iter(splits.values()))
        between = [
            each for each in top.walk() if main.path.is_relative_to(each.path) or each in splits.values()
        ]
        label_files = label_files_in([*between, *(main.filled if self._is_unlabelled(main) else ())], reading)
        self.label_files = label_files
        if reading.label_column and not label_files:
            raise LonasError(f"--label-column is for a label file, and {top.path} has none.")
        if label_files and (reading.label_column or self._is_unlabelled(main)):
            return entries_by_label_files(label_files, top, reading, self._notices)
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
        entries = self._split_entries(next(split for split in splits if splits[split] is main), main, True)
        for split, folder in splits.items():
            if folder is not main:
                entries += self._listed(split, folder, label_files) or self._split_entries(
                    split, folder, False
                )
        entries = without_masks(entries, self._notices) if reading.vets_labels else entries
        entries = self._checked_against(label_files, entries, top)
        if self._for_training and reading.reads_names:
            refuse_classes_in_the_names(entries)
        self._check_classes(entries, main, splits)
        return entries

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
            inner = unwrapped(folder, self._classes)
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
                f"{next(iter(named)).path} could be the {'training ' * (TRAIN in splits)}split, or a class "
                f"beside {others[0].name}. Pass it as --dataset if it is the split, or rename it if not."
            )
        self._notices += [f"Ignoring {other.path}, which is not train, val or test." for other in others]
        if root.images:
            self._notices.append(
                f"Ignoring images in no split: {len(root.images)}, such as {root.images[0]}."
            )
        # The training split's classes tell a wrapper from a lone class, so the others are unwrapped again.
        return {
            split: splits[split] if split == TRAIN else unwrapped(each, self._classes)
            for split, each in sources.items()
        }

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

    def _listed(self, split: str, folder: Folder, label_files: list[Path]) -> list[Entry]:
        """The labels of a split with no class folders, from a file that has its name or lies in it."""
        own = [each for each in label_files if split_of(each.stem) == split or each.parent == folder.path]
        if not own or not self._is_unlabelled(folder):
            return []
        notices: list[str] = []
        try:
            entries = entries_by_label_files(own, folder, self._reading, notices)
        except NoLabels:
            return []
        self._notices += notices
        return [entry._replace(split=split) for entry in entries]

    def _leave_out(self, folder: Folder) -> None:
        self._notices.append(
            f"Leaving out {folder.path}: it has no class folders, so its images are unlabelled."
        )

    def _split_entries(self, split: str, folder: Folder, is_main: bool) -> list[Entry]:
        if broken := [path for path in folder.other_files if not path.suffix and not path.exists()]:
            raise LonasError(f"{broken[0]} is a broken link.")
        if self._is_unlabelled(folder) and (folder.images or folder.filled):
            if is_main:
                refuse_other_labels(self._top)
                raise LonasError(
                    f"{folder.path} holds images but no class folders. Make a folder for each class, "
                    "or put a CSV of file names and labels beside it. If the classes are in the names, add "
                    f"something like {EXAMPLE_PATTERN}."
                )
            self._leave_out(folder)
            return []
        if folder.images:
            self._notices.append(
                f"Ignoring images in no class folder: {len(folder.images)}, such as {folder.images[0]}."
            )
        if split == TRAIN and self._for_training:
            refuse_empty_classes(folder)
        if self._for_training and self._reading.reads_names:
            check_archives(folder, self._notices)
        classes = class_folders(folder, self._reading, self._notices)
        inside = splits_inside(classes, self._notices) if is_main else {}
        are_known = not self._for_training and {each.name for each in classes} <= self._classes
        if is_main and not inside and not are_known:
            refuse_classes_of_classes(classes)
            if self._reading.vets_labels:
                check_merged_folders(classes, self._notices)
        return [
            Entry(path, inside.get(part.name, split) if part is not each else split, each.name)
            for each in classes
            for part in (each, *each.filled)
            if inside.get(part.name) != UNLABELLED or part is each
            for path in (part.images if part is each else part.all_images())
        ]

    def _checked_against(self, label_files: list[Path], entries: list[Entry], top: Folder) -> list[Entry]:
        """A label file beside class folders must agree with them, unless those are parts of one batch."""
        if not label_files:
            return entries
        notices: list[str] = []
        try:
            listed = entries_by_label_files(label_files, top, self._reading, notices, by_header=True)
        except LonasError:
            self._notices.append(f"The classes are the folders. {label_files[0]} is not used.")
            return entries
        by_folder, labels = {entry.path: entry.label for entry in entries}, defaultdict(set)
        for entry in listed:
            labels[by_folder.get(entry.path)].add(entry.label)
        known = [found for folder, found in labels.items() if folder is not None]
        # Where several folders share a label, as the clips of a class do, they are not the classes.
        are_finer = self._reading.vets_labels and 1 < len(set().union(*known)) < len(known)
        if all(len(found) == 1 for found in known) and not are_finer:
            return entries
        are_named_alike = len({tuple(subject_of(label)) for label in by_folder.values()}) == 1
        if are_named_alike and labels.keys().isdisjoint(each.label for each in listed):
            self._notices += [f"The classes come from {label_files[0]}, not from the folders.", *notices]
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


def _no_train_folder(split: Folder) -> LonasError:
    return LonasError(
        f"{split.path} looks like a split, but has no train folder beside it. To train on it, pass it as "
        "--dataset."
    )
