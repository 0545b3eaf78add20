import csv
import gzip
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lonas import LonasError
from lonas.predictor.families import NB101
from lonas.predictor.nb101 import Cell101
from lonas.spaces.nasbench201.space import Space201
from tests.support import shared_table

CHAIN = "010001000:input;maxpool3x3;output"


def rows_of(name):
    with gzip.open(shared_table(name), "rt") as file:
        return list(csv.DictReader(file))


def test_201_parameter_counts_equal_the_tables():
    rows, space = rows_of("nasbench201.csv.gz"), Space201()
    assert [space.cost(row["arch"])["params"] for row in rows] == [int(row["params"]) for row in rows]


def test_101_cells_stay_distinct_and_their_mutations_are_in_the_table():
    cells = [NB101.parse(f"{row['adjacency']}:{row['ops']}") for row in rows_of("nasbench101.csv.gz")]
    known, rng = set(cells), Random(0)
    assert len(known) == 423_624
    assert all(str(Cell101.parse(cell).mutated(rng)) in known for cell in rng.sample(cells, 1000))


@given(st.integers(0, 10**6))
def test_any_relabelling_gives_the_same_cell_and_vector(seed):
    rng, cell = Random(seed), Cell101.parse(CHAIN)
    for _ in range(60):
        cell = cell.mutated(rng)
    size = len(cell.operations)
    order = rng.sample(range(size), size)
    matrix = "".join(cell.adjacency[row * size + column] for row in order for column in order)
    relabelled = NB101.parse(f"{matrix}:{';'.join(cell.operations[node] for node in order)}")
    assert size <= 7 and matrix.count("1") <= 9
    assert relabelled == str(cell)
    assert NB101.encode([relabelled]).tolist() == NB101.encode([str(cell)]).tolist()


def test_nodes_on_no_path_are_pruned():
    assert NB101.parse("0110000000010000:input;conv1x1-bn-relu;maxpool3x3;output") == CHAIN


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0100001101000000:input;maxpool3x3;maxpool3x3;output", "cycle"),
        ("010000000:input;maxpool3x3;output", "no path"),
        ("10001000:input;maxpool3x3;output", "leading zeros"),
        ("010001000:input;maxpool;output", "Did you mean 'maxpool3x3'"),
        ("0100:input;input", "one input"),
        ("0111100111000110000100000:input;maxpool3x3;maxpool3x3;maxpool3x3;output", "10 edges"),
    ],
)
def test_bad_101_cells(text, cause):
    with pytest.raises(LonasError, match=cause):
        Cell101.parse(text)
