"""What a way to fit may know and use: the request, the data, the time and this machine."""

from dataclasses import dataclass, field, replace
from typing import Any

from lonas.data.dataset import ImageData
from lonas.data.readers.shapes import Size
from lonas.data.sources import at_size
from lonas.loading import network_spec
from lonas.model.initial import InitialModel
from lonas.runs.plan import FitRequest
from lonas.settings.config import configuration_of
from lonas.settings.fields import Settings
from lonas.settings.request import with_absolute_paths
from lonas.spaces.fittable import FittableSpace
from lonas.training.speed import Speed, speed_of
from lonas.training.task import Task
from lonas.training.time_budget import TRAINING_SHARE, TimeBudget

SIDES = (8, 12, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 224)


@dataclass(frozen=True)
class FitContext:
    request: FitRequest
    data: ImageData
    budget: TimeBudget
    start: InitialModel | None = None
    has_donor: bool = False
    _resized: dict[Size, ImageData] = field(default_factory=dict)

    @property
    def sizes(self) -> list[Size]:
        """The one that was asked for, or else sizes of the images' shape, from the least up to their own."""
        if asked := self.request.settings.image_size:
            return [asked]
        height, width = self.data.native_size
        longest = max(height, width)
        sides = sorted({min(side, longest) for side in SIDES})
        return [
            (max(4, round(height * side / longest)), max(4, round(width * side / longest))) for side in sides
        ]

    def data_at(self, size: Size) -> ImageData:
        if size not in self._resized:
            self._resized[size] = at_size(self.data, size)
        return self._resized[size]

    def settings(self, size: Size, **decided: Any) -> Settings:
        """What the user said, under what was decided. Every default is derived afresh from the two."""
        channels = self.request.settings.channels or (self.data.channels if self.start else None)
        of_the_data = {"image_size": size, "channels": channels}
        return with_absolute_paths(configuration_of(self.request.said | of_the_data | decided).search)

    def space(self, settings: Settings) -> FittableSpace:
        assert settings.image_size
        space = settings.space_for(replace(network_spec(self.data, settings), image_size=settings.image_size))
        assert isinstance(space, FittableSpace)
        return space

    def speed(self, genome: str, settings: Settings) -> Speed:
        assert settings.image_size
        data = self.data_at(settings.image_size)
        return speed_of(Task(data, settings, self.request.training, start=self.start, rejects=True), genome)

    @property
    def training_seconds(self) -> float:
        return max(1, TRAINING_SHARE * self.budget.left)
