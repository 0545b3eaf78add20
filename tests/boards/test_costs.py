"""Arenas and instructions against what boards' kernels were measured to need."""

from random import Random

import pytest

from experiments.board_tables import COLUMNS, read_measured
from lonas.boards.arena import arena_bytes, least_arena_bytes, planned_bytes, scratch_buffers
from lonas.boards.instructions import instructions
from lonas.spaces.registry import space_of
from lonas.spaces.spec import NetworkSpec
from tests.support import shared_table


@pytest.fixture(scope="module")
def measured():
    return read_measured(shared_table("board_models.csv").parent)


@pytest.mark.parametrize(("target", "column"), COLUMNS.items())
def test_no_arena_is_too_small_or_much_too_large(measured, target, column):
    for model in measured:
        ratio = arena_bytes(model.operators, target) / int(model.row[f"{column}_arena"])
        assert 1 <= ratio <= (1.035 if model.is_network else 1.2), model.row["model"]
        assert least_arena_bytes(model.operators, target) <= arena_bytes(model.operators, target)
        found = [sum(scratch_buffers(each, target)) for each in model.operators]
        assert found == [int(row[f"{column}_scratch"]) for row in model.operator_rows]


def test_the_reference_kernels_have_their_own_arena(measured):
    for model in filter(lambda each: each.is_network, measured):
        assert 1 <= arena_bytes(model.operators, "reference") / int(model.row["reference_arena"]) <= 1.15


def test_instructions_are_near_those_counted(measured):
    for model in filter(lambda each: each.is_network, measured):
        assert instructions(model.operators) == pytest.approx(int(model.row["m4_instructions"]), rel=0.05)


def test_a_winner_on_the_flowers_has_its_measured_costs():
    genome = "lean:conv32-stride-swish_sep32-pool_conv32-pool_sep80-pool_basic80"
    operators = space_of(genome, NetworkSpec(3, (56, 80), 5)).operators(genome)
    for target, needed in {"cortex-m4": 78_080, "cortex-m55": 82_560, "esp32-s3": 133_440}.items():
        assert needed <= arena_bytes(operators, target) <= 1.01 * needed
    assert instructions(operators) == pytest.approx(24.4e6, rel=0.02)


def test_the_plan_is_greedy_and_holds_all_that_is_alive():
    # The two of 48 never meet and share a place, so the middle ones must both lie above it.
    assert planned_bytes([(48, 0, 0), (32, 0, 1), (32, 1, 2), (48, 2, 2)], 3) == 112
    rng = Random(0)
    for _ in range(100):
        buffers = [(rng.randint(1, 99), *sorted(rng.choices(range(6), k=2))) for _ in range(10)]
        peak = max(sum(size for size, first, last in buffers if first <= step <= last) for step in range(6))
        assert peak <= planned_bytes(buffers, 6) <= sum(size for size, _, _ in buffers)
