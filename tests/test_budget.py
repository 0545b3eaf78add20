import pytest

from lonas import LonasError
from lonas.costs.budget import Budget
from lonas.quantities.units import format_count, parse_count


@pytest.mark.parametrize("text", ["2M", "2m", " 2 M ", "2000k", "2e6", "0.002G", "2_000_000", "2,000,000"])
def test_counts_read_as_people_type_them(text):
    assert parse_count(text) == 2_000_000


@pytest.mark.parametrize("text", ["", "M", "-2M", "1,5M", "1.5", "2MB", "nan", "inf", "1e999"])
def test_anything_else_is_refused(text):
    with pytest.raises(LonasError, match="not a whole count"):
        parse_count(text)


def test_limits_are_inclusive_to_the_unit():
    budget = Budget.of(min_params=10**6, max_params=2 * 10**6, max_macs=10**9)
    costs = [(10**6, 10**9), (2 * 10**6, 1), (10**6 - 1, 1), (2 * 10**6 + 1, 1), (10**6, 10**9 + 1)]
    assert [not budget.excess({"params": params, "macs": macs}) for params, macs in costs] == [True] * 2 + [
        False
    ] * 3


def test_format_count():
    assert [format_count(each) for each in (999, 137_802, 999_999, 15 * 10**9)] == [
        "999",
        "138k",
        "1M",
        "15G",
    ]
