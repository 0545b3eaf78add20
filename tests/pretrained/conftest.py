import pytest

from tests.pretrained.support import saved
from tests.support import COLOURS, picture


@pytest.fixture(scope="session")
def donor(tmp_path_factory):
    return saved(tmp_path_factory.mktemp("donor") / "tiny", "mobilenetv4_conv_small_035")


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    root = tmp_path_factory.mktemp("photos")
    for name, colour in COLOURS.items():
        (root / name).mkdir()
        for number in range(10):
            picture(colour, [*colour, number], (48, 48)).save(root / name / f"{number}.png")
    return root
