import math

import numpy as np
import pytest

from experiments.older_encodings import adjacency_encoding, sequence_encoding
from lonas.predictor.families import NB101
from lonas.spaces.encoding import ged, normalised_ged, one_hot, path_bits, path_mask
from lonas.spaces.nasbench201.cell import all_cells
from lonas.spaces.nasbench201.encoding import NB201
from lonas.spaces.reg.space import RegSpace
from tests.support import as_json, invoke, refusal

CELL = "|nor_conv_3x3~0|+|none~0|avg_pool_3x3~1|+|skip_connect~0|nor_conv_1x1~1|nor_conv_3x3~2|"

REG = RegSpace.encoding


def digits(bits):
    return "".join(map(str, bits))


def test_the_articles_figure_1():
    bits = path_bits(path_mask([(1, 2, 3, 4), (1, 3)], 4, 2)[None], one_hot([[0, 0, 1, 2]], 3))
    assert digits(bits[0]) == "100 000 010 000 100 100 010 001".replace(" ", "")


def test_a_direct_edge_is_an_all_zero_first_block():
    (bits,) = NB101.encode([NB101.parse("011001000:input;conv1x1-bn-relu;output")])
    assert digits(bits) == ("0" * 15 + "010").ljust(120, "0")


def test_the_counts_of_201():
    bits = NB201.encode(list(map(str, all_cells())))
    assert bits.shape == (15_625, 96)
    assert (len(np.unique(bits, axis=0)), (~bits.any(1)).sum()) == (9_445, 341)


def test_encode_a_201_cell():
    record = as_json("encode", CELL)
    assert record["paths"] == [[3], [1, 5], [1, 4, 6]]
    blocks = [
        "0000 0000 1000 0000 0000 0000",
        "0010 0000 0000 0000 0100 0000",
        "0010 0000 0000 0001 0000 0010",
    ]
    assert record["bits"] == "".join(blocks).replace(" ", "").ljust(96, "0")
    assert "input → 1 → 5 → output" in invoke("encode", CELL).stdout
    assert "Did you mean 'none'" in refusal("encode", CELL.replace("none", "non"))


def test_encode_a_genome():
    record = as_json("encode", "8-4-2-1_2-64-1-0+16-4-2-0")
    slots = [record["bits"][start : start + 21] for start in range(0, 16 * 21, 21)]
    assert record["paths"] == [[1, 2, 5]] and len(record["bits"]) == 336
    assert (slots[0], slots[2]) == ("0100" + "00010000" + "00100000" + "1", "0" * 21)
    assert slots[4] == "0010" + "00001000" + "00100000" + "0"


def test_ged_broadcasts():
    bits = REG.encode(["8-4-2-1", "8-4-2-0", "4-4-2-0"])
    assert ged(bits[:, None], bits).tolist() == [[0, 1, 3], [1, 0, 2], [3, 2, 0]]
    assert normalised_ged(bits[0], bits, 8).tolist() == pytest.approx([1, math.exp(-1 / 8), math.exp(-3 / 8)])


def test_the_older_path_encoding_loses_positions():
    early, late = (
        f"|{a}~0|+|{b}~0|none~1|+|none~0|{a}~1|{b}~2|"
        for a, b in (("nor_conv_3x3", "none"), ("none", "nor_conv_3x3"))
    )
    for encode, differ in ((sequence_encoding, False), (adjacency_encoding, True)):
        assert bool(ged(*encode(NB201, [early, late]))) is differ
    assert ged(*NB201.encode([early, late])) == 4
    assert (sequence_encoding(NB201, [CELL]).sum(), sequence_encoding(NB201, [CELL]).size) == (3, 84)
    assert sequence_encoding(NB101, ["0100:input;output"]).tolist() == [[1] + [0] * 363]
