"""What a data set holds, as plain data and as text."""

from typing import TYPE_CHECKING, Any

from lonas.errors import visible
from lonas.quantities.shape import size_in_words
from lonas.report.tables import table

if TYPE_CHECKING:
    from lonas.data.dataset import ImageData


def data_record(data: "ImageData") -> dict[str, Any]:
    counts = {
        name: split.labels.bincount(minlength=len(data.classes)).tolist()
        for name, split in data.splits.items()
    }
    sizes = data.sizes or [(*data.image_size, sum(map(len, data.splits.values())))]
    by_area = sorted(sizes, key=lambda size: size[0] * size[1])
    return {
        "name": data.name,
        "classes": data.classes,
        "splits": {name: len(split) for name, split in data.splits.items()},
        "counts": {
            label: {name: counts[name][at] for name in counts} for at, label in enumerate(data.classes)
        },
        "test_is_held_out": data.held_out_test,
        "sizes": {
            "smallest": by_area[0][:2],
            "commonest": max(sizes, key=lambda size: size[2])[:2],
            "largest": by_area[-1][:2],
        },
        "image_size": data.image_size,
        "channels": data.channels,
        "value_range": data.pixel_range or (0, 255),
        "groups": data.groups,
        "flips": data.flips,
        "harmful_augmentations": data.harmful_augmentations,
        "warnings": data.notices,
    }


def data_summary(data: "ImageData") -> str:
    record = data_record(data)
    rows = [[*counts.values(), label] for label, counts in record["counts"].items()]
    sizes = ", ".join(f"{title} {size_in_words(size)}" for title, size in record["sizes"].items())
    lines = [data.summary, f"As stored: {sizes}.", "", table([*record["splits"], "class"], rows)]
    return "\n".join(
        [visible(lines[0]), *lines[1:], *map(visible, data.remarks)]
        + [f"Warning: {visible(notice)}" for notice in data.notices]
    )
