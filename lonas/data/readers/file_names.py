"""What the names of image files say of their classes, and of which are made from one source."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from pathlib import Path

from lonas.data.readers.split_names import (
    EVALUATION,
    TEST,
    TRAIN,
    UNLABELLED,
    splits_by_place,
    subject_of,
    words_of,
)
from lonas.data.readers.tree import Entry, Folder, printable
from lonas.errors import LonasError, a_few

EXAMPLE_PATTERN = "--name-pattern '(?P<label>[a-z]+)'"
_ROBOFLOW = re.compile(r"(.+)\.rf\.[0-9a-f]{32}")
# Augmentor's: the class, the source's name and a UUID.
_TOOLS_ENDING = re.compile(r".*_original_(.+?)(?:\.\w{3,4})?_[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
# 'Aug' is left to be the month.
_DERIVED = re.compile(
    r"(?<![a-zA-Z])(?:aug|AUG|(?i:augment(?:ed|ation)?|[hv]?flip(?:ped)?(?:lr|tb|ud|h|v)?|mirror(?:ed)?"
    r"|rot(?:ated?|ation)?|(?<!\d)\d+deg|zoom(?:ed)?|crop(?:ped)?|shift(?:ed)?|shear(?:ed)?|blur(?:red)?|nois[ey]"
    r"|bright(?:ness)?|contrast|copy|orig(?:inal)?|frame|view|tile|patch))(?![a-zA-Z])(?:[ _-]?\(?-?\d+\)?)?"
)
_NUMBERED_VIEW = re.compile(r"(.*\d)[_-](\d{1,2})")
_OF_A_CAMERA = {"img", "dsc", "dscn", "dscf", "pxl", "mvimg", "screenshot", "capture", "frame", "p"}
FEWEST_NUMBERED_SOURCES = 5
# A name that so many of Roboflow's files share is the uploader's.
MOST_VERSIONS = 50


def name_part(pattern: str | None, part: str, path: Path) -> str | None:
    match = re.search(pattern, printable(path.name)) if pattern else None
    return (match.groupdict().get(part) or None) if match else None


def has_part(pattern: str | None, part: str) -> bool:
    return bool(pattern) and part in re.compile(str(pattern)).groupindex


def require_a_match(pattern: str | None, parts: Sequence[str | None], files: Sequence[Path]) -> None:
    if not any(parts):
        example = f", such as {files[0].name}" if files else ""
        raise LonasError(f"--name-pattern {pattern} matches none of the images' names{example}.")


def entries_by_names(top: Folder, pattern: str | None, notices: list[str]) -> list[Entry]:
    """The classes are in the files' names, and the folders give only the splits."""
    places = {path: split for path, split in splits_by_place(top).items() if split != UNLABELLED}
    labels = {path: name_part(pattern, "label", path) for path in places}
    require_a_match(pattern, list(labels.values()), list(places))
    if unmatched := [path for path, label in labels.items() if not label]:
        notices.append(
            f"Leaving out images whose names do not match: {len(unmatched)}, such as {unmatched[0]}."
        )
    return [
        Entry(path, TEST if places[path] == EVALUATION else places[path] or TRAIN, label)
        for path, label in labels.items()
        if label
    ]


def _source_of(stem: str) -> str | None:
    """A name without a number could not tell one source from another."""
    if match := _ROBOFLOW.fullmatch(stem):
        return match[1]
    stem = match[1] if (match := _TOOLS_ENDING.fullmatch(stem)) else _DERIVED.sub(" ", stem)
    return " ".join(re.findall(r"[^\W_]+", stem)) if re.search(r"\d", stem) else None


def _numbered_views(stems: list[str]) -> list[str] | None:
    """As in plant7_0 and plant7_1, where the count starts again for every source."""
    matches = [match for stem in stems if (match := _NUMBERED_VIEW.fullmatch(stem))]
    sources, starts = {each[1] for each in matches}, {each[1] for each in matches if int(each[2]) <= 1}
    is_plain = len(matches) == len(stems) and 2 * len(starts) > len(sources) >= FEWEST_NUMBERED_SOURCES
    return [each[1] for each in matches] if is_plain else None


def sources_by_name(entries: Sequence[Entry]) -> list[Hashable]:
    """For each image, a value that the other versions of its source share, or None."""
    sources: list[Hashable] = [None] * len(entries)
    by_class = defaultdict(list)
    for row, entry in enumerate(entries):
        by_class[entry.label].append(row)
    for label, rows in by_class.items():
        stems = [entries[row].path.stem for row in rows]
        found: Sequence[str | None] = _numbered_views(stems) or list(map(_source_of, stems))
        sizes, names_recur = Counter(found), len(set(stems)) < len(stems)
        for row, stem, source in zip(rows, stems, found, strict=True):
            is_telling = sizes[source] <= MOST_VERSIONS if ".rf." in stem else len(sizes) > 1
            if source and is_telling:
                # Where the numbering starts again in each folder, a name holds only there.
                sources[row] = label, source, names_recur and entries[row].path.parent
    return sources


def refuse_classes_in_the_names(entries: Sequence[Entry]) -> None:
    """Folders whose names say nothing are not the classes if each has files named for several things."""
    folders = {entry.label for entry in entries}
    if any(subject_of(name) or not words_of(name) for name in folders):
        return
    places = defaultdict(set)
    for entry in entries:
        if (words := subject_of(entry.path.stem)) and words[0] not in _OF_A_CAMERA:
            places[words[0]].add(entry.label)
    if len(shared := [word for word, found in places.items() if found == folders]) > 1:
        raise LonasError(
            f"The folders {a_few(sorted(folders))} do not look like classes, and the files' names do: "
            f"{a_few(sorted(shared))}. To take the classes from the names, add {EXAMPLE_PATTERN}. If the "
            "folders are the classes, name them for what they hold."
        )
