"""From settings to the data, and to the shape of its networks."""

from lonas.data.dataset import ImageData
from lonas.data.sources import load_data
from lonas.spaces.rules import network_options
from lonas.spaces.spec import NetworkSpec
from lonas.store.settings import DataSettings, Settings


def data_of(settings: DataSettings) -> ImageData:
    return load_data(
        settings.dataset, settings.data_dir, settings.image_size, settings.flips, settings.skip_damaged
    )


def network_spec(data: ImageData, settings: Settings) -> NetworkSpec:
    return NetworkSpec(data.channels, data.image_size, len(data.classes), **network_options(settings.rules))
