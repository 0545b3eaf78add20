"""Data echoing (Choi et al., 2019): each batch trains twice, which halves the cost of preparing batches."""

from collections.abc import Callable, Iterator
from itertools import chain, islice

from torch import Tensor

# Images, targets and any feature maps.
Batch = tuple[Tensor, ...]
# Batches with up to so many pixel values in all wait for their second turn.
WAITING_VALUES = 2**24


def _mirrored(batch: Batch) -> Batch:
    return tuple(part.flip(3) if part.dim() == 4 else part for part in batch)


def echoed(
    batches: Iterator[Batch], prepare: Callable[[Batch], Batch], mirrors: bool, done: int, steps: int
) -> Iterator[Batch]:
    """Return an epoch's batches after the first `done`. Each group of fresh ones is followed by its echo."""
    first = next(batches)
    size = max(1, WAITING_VALUES // first[0].numel())
    skipped = done // (2 * size) * size
    fresh = map(prepare, islice(chain([first], batches), skipped, (steps + 1) // 2))

    def in_groups() -> Iterator[Batch]:
        for leader in fresh:
            group = []
            for batch in chain([leader], islice(fresh, size - 1)):
                group.append(batch)
                yield batch
            yield from map(_mirrored, group) if mirrors else group

    return islice(in_groups(), done - 2 * skipped, steps - 2 * skipped)
