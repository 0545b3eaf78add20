"""Images that belong together though their pixels differ: views of one thing, or versions of one photo."""

import re
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from statistics import median

from lonas.data.readers.file_names import has_part, name_part, require_a_match, sources_by_name
from lonas.data.readers.split_names import words_of
from lonas.data.readers.tree import Entry
from lonas.data.reading import Reading
from lonas.errors import LonasError, a_few

_SUBJECTS = {"id", "group", "patient", "subject", "person", "participant", "specimen", "individual"}
_SUBJECTS |= {"lesion", "video", "clip", "session", "scene", "original"}
# With fewer values to a class, a column is more likely to hold kinds, such as cameras, than single things.
FEWEST_PER_CLASS = 5
# From a label file's titles to each image's cell.
Columns = Mapping[str, Mapping[Path, str]]


def _shows_relatives(title: str, cells: Mapping[Path, str], entries: Sequence[Entry]) -> bool:
    if not (
        _SUBJECTS & set(words_of(title)[-1:])
        or re.fullmatch(f"({'|'.join(_SUBJECTS)}).?(id|no|number|name)", title)
    ):
        return False
    by_class = defaultdict(set)
    for entry in entries:
        by_class[entry.label].add(cells.get(entry.path) or entry.path)
    return median(map(len, by_class.values())) >= FEWEST_PER_CLASS


def relatives_among(
    entries: Sequence[Entry], columns: Columns, reading: Reading
) -> dict[str, Sequence[Hashable]]:
    """From the name of each source to a value for each image, which its relatives share."""
    files, found = [entry.path for entry in entries], dict[str, Sequence[Hashable]]()
    if has_part(reading.name_pattern, "group"):
        found["--name-pattern"] = groups = [name_part(reading.name_pattern, "group", path) for path in files]
        require_a_match(reading.name_pattern, groups, files)
    titles = [" ".join(reading.group_column.lower().split())] if reading.group_column else []
    if titles and titles[0] not in columns:
        known = (
            f"The titles are: {a_few(columns, 20)}." if columns else "There is no label file with a header."
        )
        raise LonasError(f"--group-column names no column '{reading.group_column}'. {known}")
    if not (found or titles) and reading.near_copies and reading.reads_names:
        found["their names"] = sources_by_name(entries)
        titles = [title for title, cells in columns.items() if _shows_relatives(title, cells, entries)]
        titles = sorted(titles, key=lambda title: len(set(columns[title].values())))[:1]
    return found | {
        f"the column {title}": [columns[title].get(path) or None for path in files] for title in titles
    }
