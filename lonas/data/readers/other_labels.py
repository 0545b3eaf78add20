"""Why a folder that has labels of another kind cannot be read."""

from itertools import islice

from lonas.data.readers.finder import has_suffix
from lonas.data.readers.label_rows import BOXES
from lonas.data.readers.tree import Folder
from lonas.errors import LonasError

FILES_OPENED, BYTES_READ = 20, 4_096


def refuse_other_labels(top: Folder) -> None:
    stems = {path.stem for path in top.all_images()}
    files = [path for folder in top.walk() for path in folder.other_files if path.is_file()]
    for path in islice(
        (each for each in files if each.suffix.lower() in (".txt", ".xml", ".json")), FILES_OPENED
    ):
        with path.open("rb") as file:
            start = file.read(BYTES_READ).decode(errors="replace")
        words = start.split()
        is_yolo = path.stem in stems and len(start.partition("\n")[0].split()) >= 5 and words[0].isdecimal()
        if is_yolo or "<bndbox>" in start or path.name.lower().endswith("coco.json"):
            raise LonasError(f"{path} has boxes for detecting objects, and {BOXES}.")
        if path.suffix.lower() == ".txt" and any(has_suffix(word.partition(",")[0]) for word in words[:4]):
            raise LonasError(
                f"{path} seems to list the images, but lonas reads labels only from a .csv or .tsv whose "
                "columns are separated by commas, semicolons or tabs. Save it so."
            )
